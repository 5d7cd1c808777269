package serve

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/sync/singleflight"

	"github.com/restante-mq/restante/adapters/dashboard"
	"github.com/restante-mq/restante/adapters/metrics"
	"github.com/restante-mq/restante/adapters/socket"
	"github.com/restante-mq/restante/internal/safelog"
	"github.com/restante-mq/restante/internal/webguard"
)

const (
	// probeTimeout is how long the database has to answer a readiness probe.
	probeTimeout  = 2 * time.Second
	shutdownGrace = 2 * time.Second
	// maxScrapes bounds the memory and the queries of scrapes. One more gets 503.
	maxScrapes = 8
)

// Web configures the dashboard and the metrics.
type Web struct {
	// Hosts are its names, beside localhost and IP addresses.
	Hosts []string
	// OpenMetrics lets other machines scrape although there are no users.
	OpenMetrics bool
}

// HTTP is the dashboard, the metrics and the probes. A standby serves it too.
func HTTP() Protocol { return Protocol{Name: "http", lockless: true, start: startHTTP} }

func startHTTP(ctx context.Context, g *group, listener net.Listener) (func(), error) {
	handler, err := g.routes(ctx)
	if err != nil {
		return nil, err
	}
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(g.Log.Handler(), slog.LevelDebug), // or each port scan would be logged
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, connKey{}, conn)
		},
	}
	wait := g.background(func() error {
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return func() {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
		wait()
	}, nil
}

type connKey struct{}

// markAdmitted marks the connection of a request that was let in, so that it is not closed to make room for others.
func markAdmitted(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if conn, ok := r.Context().Value(connKey{}).(net.Conn); ok {
			_ = socket.Admit(conn) // a broker that is full still answers its operator
		}
		next.ServeHTTP(w, r)
	})
}

func (b *Broker) routes(ctx context.Context) (http.Handler, error) {
	rules := webguard.Rules{Hosts: b.Web.Hosts, Log: safelog.Logger(b.Log)}
	options := dashboard.Options{Authenticated: true, Hosts: rules.Hosts, Logger: b.Log}
	options.Permit = func(r *http.Request, queue string) dashboard.Permission {
		user, _, _ := r.BasicAuth()
		return b.Gate.Access().permission(user, queue)
	}
	pages, err := dashboard.New(ctx, b.Store, options)
	if err != nil {
		return nil, err
	}
	metricsRules := rules
	metricsRules.Anonymous = b.Web.OpenMetrics

	mux := http.NewServeMux()
	mux.Handle("/", b.guard(rules, atRoot(pages)))
	mux.Handle("GET /metrics", b.guard(metricsRules, b.metricsPage()))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.Handle("GET /readyz", b.readinessProbe(ctx))
	return mux, nil
}

// guard applies the rules to each request, with the users that are in force when it comes.
func (b *Broker) guard(rules webguard.Rules, next http.Handler) http.Handler {
	next = markAdmitted(next)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		rules := rules
		if access := b.Gate.Access(); access.HasUsers() {
			rules.LogIn = access.logInToDashboard
		}
		rules.Guard(next).ServeHTTP(w, r)
	})
}

func (b *Broker) metricsPage() http.Handler {
	gauge := func(name, help string, value func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "restante_" + name, Help: help}, func() float64 { return float64(value()) })
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		metrics.NewCollector(b.Store, metrics.Options{}), collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		gauge("active", "Whether this instance holds the broker lock and serves clients.", func() int { return int(b.active.Load()) }),
		gauge("connections", "Connections that have logged in.", b.limit.Clients),
		gauge("max_connections", "The most connections that may be logged in.", b.limit.MaxClients),
	)
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})
}

// readinessProbe needs no login. So it gives no details, and probes that come together share one query.
func (b *Broker) readinessProbe(ctx context.Context) http.Handler {
	var asking singleflight.Group
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, err, _ := asking.Do("", func() (any, error) {
			ctx, cancel := context.WithTimeout(ctx, probeTimeout)
			defer cancel()
			return b.Store.Partitions(ctx)
		})
		switch {
		case err != nil:
			http.Error(w, "the database does not answer", http.StatusServiceUnavailable)
		case len(b.endpoints(false)) > 0 && b.active.Load() == 0:
			http.Error(w, "standing by for the broker lock", http.StatusServiceUnavailable)
		default:
			fmt.Fprintln(w, "ready")
		}
	})
}

// atRoot has the dashboard answer any folder but the root as an unknown page. By itself it takes any for its own.
func atRoot(pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/" && strings.HasSuffix(r.URL.Path, "/") {
			r = r.Clone(r.Context())
			r.URL.Path += "unknown"
		}
		pages.ServeHTTP(w, r)
	})
}
