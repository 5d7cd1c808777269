package dashboard

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"

	"github.com/restante-mq/restante/internal/webguard"
)

// Permission is what a request may do with a queue. Each includes those before it.
type Permission int

const (
	// Count shows a queue's name, counts, policy and subscriptions.
	Count Permission = iota
	// Read also shows its messages, or for the whole store its records.
	Read
	// Change also lets them be run, cancelled, replayed and deleted, and the queue be paused and deleted.
	Change
)

func (o Options) rules(log *slog.Logger) webguard.Rules {
	rules := webguard.Rules{Anonymous: o.Authenticated, Hosts: o.Hosts, Log: log}
	if o.Authenticate != nil {
		rules.LogIn = func(ctx context.Context, name, password string) error {
			if !o.Authenticate(ctx, name, password) {
				return errors.New("wrong name or password")
			}
			return nil
		}
	}
	return rules
}

func (d *dashboard) queryOf(r *http.Request) query {
	return query{Values: parametersOf(r), page: cmp.Or(r.URL.Path[1:], overview), permit: func(queue string) Permission {
		if d.permit == nil {
			return Change
		}
		return d.permit(r, queue)
	}}
}

func (d *dashboard) readsQueue(next http.Handler) http.Handler {
	return d.requires(query.may, Read, "Your login may not read the messages of this queue.", d.limitReaders(next))
}

func (d *dashboard) changesQueue(next http.Handler) http.Handler {
	return d.requires(query.may, Change, "Your login may not change this queue.", next)
}

// readsRecords asks for the whole store, since records hold every user's sessions and retained messages.
func (d *dashboard) readsRecords(next http.Handler) http.Handler {
	return d.requires(query.mayInStore, Read, "Records are only for a login that may read every queue.", d.limitReaders(next))
}

func (d *dashboard) requires(has func(query, Permission) bool, least Permission, reason string, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !has(d.queryOf(r), least) {
			d.refusal(http.StatusForbidden, reason).ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(w, r)
	})
}
