// Package dashboard shows a store in a browser: its queues, their messages and
// dead letters, its subscriptions, records and partitions. The pages have no
// scripts, and load nothing from elsewhere.
package dashboard

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"html/template"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/restante-mq/restante/adapters/internal/statscache"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

//go:embed assets
var assets embed.FS

const (
	readTimeout = 15 * time.Second
	// maxReaders bounds the memory that pages take, and their share of the database's connections.
	maxReaders = 8
	// writeTimeout is how long a browser has to take an answer.
	writeTimeout = time.Minute
	// maxQuery bounds a URL's parameters, in bytes, since a page repeats them in its links.
	maxQuery = 16 << 10
)

// Options configures a dashboard. The zero value serves this machine's browsers only.
type Options struct {
	// Authenticate, unless nil, checks every request's basic login.
	Authenticate func(ctx context.Context, name, password string) bool
	// Authenticated says that the program checks logins before it calls the dashboard.
	Authenticated bool
	// Permit, unless nil, says what a request that was let in may do with a queue.
	// An empty name stands for the whole store, and so for its records. By default
	// it may read and change everything.
	Permit func(r *http.Request, queue string) Permission
	// Hosts are the names by which it may be reached, beside localhost and IP addresses.
	Hosts []string
	// Logger takes a warning for each change, and for refused logins. By default it is [slog.Default].
	Logger *slog.Logger
}

type dashboard struct {
	store     *storage.Store
	log       *slog.Logger
	templates *template.Template
	permit    func(*http.Request, string) Permission
	// reading is a semaphore for the requests that read messages.
	reading     async.Semaphore
	queueCounts *statscache.Cache[[]storage.QueueStats]
	// The other counts are only made when a page needs them.
	recordCounts    *statscache.Cache[[]storage.CollectionStats]
	partitionCounts *statscache.Cache[map[storage.Partition]partitionCount]
	strandedCounts  *statscache.Cache[map[storage.Partition]stranded]
	history         history
}

// New returns a store's dashboard, to mount at any path that ends in a slash. It
// takes samples for its charts until ctx ends or the store closes.
func New(ctx context.Context, store *storage.Store, options Options) (http.Handler, error) {
	if store == nil {
		return nil, fmt.Errorf("%w: the store is nil", storage.ErrInvalid)
	}
	templates, err := template.New("").Funcs(formats()).ParseFS(assets, "assets/*.html")
	if err != nil {
		return nil, err
	}
	d := &dashboard{
		store: store, log: cmp.Or(options.Logger, slog.Default()), templates: templates, permit: options.Permit,
		reading: make(async.Semaphore, maxReaders), queueCounts: statscache.New(store.Stats), recordCounts: statscache.New(store.Collections),
	}
	d.partitionCounts, d.strandedCounts = statscache.New(d.countPartitions), statscache.New(d.countStranded)
	go d.sampleRegularly(ctx)
	go d.strandedMessages(ctx) // for the first page, which would not wait for a long count
	return options.rules(d.log).Guard(d.routes()), nil
}

// routes dispatches on a path's last segment. Links are relative, so it can be mounted under any prefix.
func (d *dashboard) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", d.page("queues", d.queuesPage))
	mux.Handle("GET /queue", d.limitReaders(d.page("queue", d.queuePage)))
	mux.Handle("GET /keys", d.readsQueue(d.page("keys", d.keysPage)))
	mux.Handle("GET /search", d.readsQueue(d.page("search", d.searchPage)))
	mux.Handle("GET /message", d.readsQueue(d.page("message", d.messagePage)))
	mux.Handle("GET /body", d.readsQueue(d.download(d.messageBody)))
	mux.Handle("GET /find", d.limitReaders(d.page("found", d.findPage)))
	mux.Handle("GET /subscriptions", d.page("subscriptions", d.subscriptionsPage))
	mux.Handle("GET /partitions", d.page("partitions", d.partitionsPage))
	mux.Handle("GET /records", d.page("collections", d.collectionsPage))
	mux.Handle("GET /collection", d.readsRecords(d.page("collection", d.collectionPage)))
	mux.Handle("GET /record", d.readsRecords(d.page("record", d.recordPage)))
	mux.Handle("GET /record-body", d.readsRecords(d.download(d.recordBody)))
	mux.Handle("GET /confirm", d.changesQueue(d.limitReaders(d.page("confirm", d.confirmPage))))
	mux.Handle("POST /change", d.changesQueue(http.HandlerFunc(d.change)))
	mux.Handle("GET /change", d.refusal(http.StatusMethodNotAllowed, "A link changes nothing. Use the button on the queue's page."))
	mux.Handle("GET /", d.refusal(http.StatusNotFound, "There is no such page."))
	mux.HandleFunc("GET /style.css", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "private, max-age=300")
		http.ServeFileFS(w, r, assets, "assets/style.css")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = "/"+r.URL.Path[strings.LastIndexByte(r.URL.Path, '/')+1:], ""
		if len(r.URL.RawQuery) > maxQuery {
			d.refusal(http.StatusRequestURITooLong, "No link of the dashboard is that long.").ServeHTTP(w, r)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// limitReaders makes a request wait while maxReaders others are reading messages.
func (d *dashboard) limitReaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if d.reading.Lock(r.Context()) != nil {
			return
		}
		defer d.reading.Unlock()
		// The program's own middleware may offer no deadlines.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(writeTimeout))
		next.ServeHTTP(w, r)
	})
}
