package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/storage"
)

// countWait is how long a page waits for new counts, before it shows the last.
const countWait = 300 * time.Millisecond

// frame is what every page has.
type frame struct {
	Title     string
	Partition storage.Partition
	// Section is the tab that the page belongs to, and Here the link to the page itself.
	Section, Here string
	// Counted is zero on a page without counts. Problem says why they are old or missing.
	Counted time.Time
	Problem string
	// Refresh has the browser ask again soon.
	Refresh bool
	// Notice says what the last action did.
	Notice notice
	// Stranded is how many messages wait under the broker's other identities.
	Stranded stranded
	// redirect, unless empty, is a link to follow in place of showing the page.
	redirect string
}

func (f *frame) pageFrame() *frame { return f }

// view is what a template is given.
type view interface{ pageFrame() *frame }

func (d *dashboard) page(name string, build func(context.Context, query) (view, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), readTimeout)
		defer cancel()
		q := d.queryOf(r)
		v, err := build(ctx, q.withoutNotice())
		if err != nil {
			d.fail(w, r, err)
			return
		}
		f := v.pageFrame()
		if f.redirect != "" {
			seeOther(w, f.redirect)
			return
		}
		f.Here, f.Notice = cmp.Or(f.Here, q.withoutNotice().link()), d.noticeOf(q)
		d.render(w, r, http.StatusOK, name, v)
	})
}

// seeOther keeps the link relative, which [http.Redirect] would not.
func seeOther(w http.ResponseWriter, link string) {
	w.Header().Set("Location", link)
	w.WriteHeader(http.StatusSeeOther)
}

func (d *dashboard) render(w http.ResponseWriter, r *http.Request, status int, name string, v view) {
	f := v.pageFrame()
	f.Partition, f.Stranded = d.store.Partition(), d.strandedMessages(r.Context())
	var page bytes.Buffer
	if err := d.templates.ExecuteTemplate(&page, name+".html", v); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // fails only if the browser has gone
}

// missingError is a [storage.ErrNotFound] in words for a page.
type missingError string

func (e missingError) Error() string { return string(e) }
func (missingError) Unwrap() error   { return storage.ErrNotFound }

func missing(format string, args ...any) error { return missingError(fmt.Sprintf(format, args...)) }

func (d *dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusServiceUnavailable
	switch {
	case errors.Is(err, storage.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, storage.ErrInvalid), errors.Is(err, storage.ErrTooLarge):
		status = http.StatusBadRequest
	}
	d.refusal(status, err.Error()).ServeHTTP(w, r)
}

type failureView struct {
	frame
	Reason string
}

// refusal answers with a page that gives the reason.
func (d *dashboard) refusal(status int, reason string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		d.render(w, r, status, "failure", &failureView{frame{Title: http.StatusText(status)}, reason})
	})
}

// latestCount waits briefly for a fresh count, and records in f its age and any problem.
func latestCount[T any](ctx context.Context, c *statscache.Cache[T], f *frame) T {
	ctx, cancel := context.WithTimeout(ctx, countWait)
	defer cancel()
	count := c.Get(ctx)
	if f.Counted.IsZero() {
		f.Counted = count.At
	}
	switch {
	case f.Problem != "":
	case count.Err != nil:
		f.Problem = "The messages cannot be counted: " + count.Err.Error()
	case count.At.IsZero():
		f.Problem, f.Refresh = "The messages are being counted.", true
	}
	return count.Value
}
