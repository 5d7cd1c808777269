package mysql

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/singleflight"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// probeInterval is the pause between two probes. A failure to connect shortens it, but to no less than minProbeInterval.
	probeInterval    = 500 * time.Millisecond
	minProbeInterval = 100 * time.Millisecond
	// probeTimeout is how long a probe waits for an answer. Once one host takes writes, the others have othersTimeout.
	probeTimeout  = 700 * time.Millisecond
	othersTimeout = 300 * time.Millisecond
	// galeraTimeout is how long a Galera node may be silent or out of sync. There all
	// nodes take writes, so another's doing so does not show that it has been replaced.
	galeraTimeout = 3 * time.Second
)

// follower connects to whichever of several hosts takes writes. It leaves one that says it no longer does, or that
// is silent while another takes them. A slow commit is no reason, since probes have a connection of their own.
type follower struct {
	hosts   []*host
	servers *servers
	choice  atomic.Pointer[choice]
	// wake brings the next probe forward.
	wake    async.Signal
	stop    context.CancelFunc
	stopped chan struct{}
	// lastHealthy is when the host in use was last found healthy.
	lastHealthy time.Time
	strays      strayWriters
}

// choice is the outcome of probing the hosts: the primary to use, or why there is none.
type choice struct {
	primary *primary
	err     error
	// outdated is closed once the hosts have been probed again.
	outdated chan struct{}
}

// follow starts a follower, which the caller must close.
func follow(ctx context.Context, configs []*mysql.Config, all *servers) (*follower, error) {
	live, stop := context.WithCancel(context.WithoutCancel(ctx))
	f := &follower{servers: all, strays: strayWriters{}, wake: async.NewSignal(), stop: stop, stopped: make(chan struct{})}
	for _, config := range configs {
		h, err := newHost(config)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("%w: %w", driver.ErrInvalid, err), f.closeHosts())
		}
		f.hosts = append(f.hosts, h)
	}
	abandon := context.AfterFunc(ctx, stop)
	reports := f.probeAll(live, f.hosts, configs[0].Timeout)
	first := f.choose(live, nil, reports)
	abandon()
	if err := cmp.Or(ctx.Err(), first.err, checkClocks(reports)); err != nil {
		return nil, errors.Join(err, f.closeHosts())
	}
	f.choice.Store(first)
	go f.watch(live)
	return f, nil
}

// Connect tries once more after a failure, when the hosts have been probed again.
func (f *follower) Connect(ctx context.Context) (sqldriver.Conn, error) {
	c := f.choice.Load()
	if conn, err := c.connect(ctx); err == nil {
		return conn, nil
	}
	f.wake.Send()
	select {
	case <-c.outdated:
	case <-f.stopped:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return f.choice.Load().connect(ctx)
}

func (c *choice) connect(ctx context.Context) (sqldriver.Conn, error) {
	if c.primary == nil {
		return nil, c.err
	}
	conn, err := c.primary.Connect(ctx)
	if err != nil && c.primary.term.Err() != nil { // the error may be a cancellation, which was not the caller's
		err = errors.New("the server has been replaced")
	}
	return conn, err
}

func (*follower) Driver() sqldriver.Driver { return mysql.MySQLDriver{} }

// Close is called by the pool.
func (f *follower) Close() error {
	f.stop()
	<-f.stopped
	return f.closeHosts()
}

func (f *follower) closeHosts() (err error) {
	f.stop()
	for _, h := range f.hosts {
		err = errors.Join(err, async.UnlessSocket(h.conn.Close()))
	}
	return err
}

func (f *follower) watch(ctx context.Context) {
	defer close(f.stopped)
	for {
		select {
		case <-time.After(probeInterval):
		case <-f.wake:
			time.Sleep(minProbeInterval)
		case <-ctx.Done():
			return
		}
		last := f.choice.Load()
		f.choice.Store(f.reelect(ctx, last.primary))
		close(last.outdated)
	}
}

// reelect probes the hosts, and chooses among them. On Galera it probes only the node in use, as long as that is healthy.
func (f *follower) reelect(ctx context.Context, inUse *primary) *choice {
	galera := f.servers.Traits().Galera
	if inUse != nil && galera {
		s := f.probeAll(ctx, []*host{inUse.host}, probeTimeout)[0]
		healthy := s.err == nil && s.server.synced()
		mayRecover := s.err == nil || errors.Is(s.err, errSilent)
		if healthy {
			f.lastHealthy = time.Now()
		}
		if healthy || mayRecover && time.Since(f.lastHealthy) < galeraTimeout {
			return &choice{primary: inUse, outdated: make(chan struct{})}
		}
	}
	reports := f.probeAll(ctx, f.hosts, probeTimeout)
	if inUse != nil && !galera {
		if current := reports[slices.Index(f.hosts, inUse.host)]; current.err == nil {
			f.lastHealthy = time.Now()
			f.strays.note(reports, current)
		} else {
			f.strays.bar(reports, inUse.host, time.Since(f.lastHealthy))
		}
	}
	return f.choose(ctx, inUse, reports)
}

// choose keeps the primary in use, which may be nil, if its host is still the best or is silent
// with none to take its place. Otherwise it ends its term.
func (f *follower) choose(ctx context.Context, inUse *primary, reports []report) *choice {
	var current *host
	if inUse != nil {
		current = inUse.host
	}
	next := &choice{outdated: make(chan struct{})}
	elected, err := elect(reports, current)
	switch {
	case inUse != nil && (elected == current || elected == nil && !answered(reports, current)):
		next.primary = inUse
		return next
	case err != nil:
		next.err = err
	default:
		next.primary, next.err = newPrimary(ctx, elected, f.servers)
		f.lastHealthy = time.Now()
	}
	if inUse != nil {
		inUse.term.End()
	}
	return next
}

// probeAll probes hosts at the same time, and returns a report for each.
func (f *follower) probeAll(ctx context.Context, hosts []*host, timeout time.Duration) []report {
	reports, answers := make([]report, len(hosts)), make(chan report, len(hosts))
	for i, h := range hosts {
		reports[i] = report{host: h, err: errSilent}
		go func() { answers <- h.probe(ctx, f.servers) }()
	}
	timer := time.NewTimer(timeout)
	defer timer.Stop()
	for range hosts {
		select {
		case s := <-answers:
			reports[slices.Index(hosts, s.host)] = s
			if s.err == nil {
				timer.Reset(othersTimeout)
			}
		case <-timer.C:
			return reports
		}
	}
	return reports
}

// host is one of a DSN's several hosts.
type host struct {
	config *mysql.Config
	// conn is the one connection for probes, so that waits on the others do not pass for silence.
	conn    *sql.DB
	probing singleflight.Group
}

func newHost(config *mysql.Config) (*host, error) {
	plain := config.Clone()
	delete(plain.Params, "wsrep_sync_wait")
	plain.MaxAllowedPacket = smallPacket
	connector, err := mysql.NewConnector(plain)
	if err != nil {
		return nil, err
	}
	h := &host{config: config, conn: engine.Beside(connector)}
	h.conn.SetConnMaxIdleTime(10 * time.Second)
	return h, nil
}

// report is what a host has said of itself.
type report struct {
	host   *host
	server server
	// err is why it gave no answer, or cannot be written to.
	err error
	// The host's clock is ahead of this process's by something between these.
	leastAhead, mostAhead time.Duration
}

// probe asks the host what it is. It shares a question that is still under way, so a slow host is asked one at a time.
func (h *host) probe(ctx context.Context, all *servers) report {
	shared, _, _ := h.probing.Do("", func() (any, error) { return h.ask(ctx, all), nil })
	s, _ := shared.(report)
	return s
}

func (h *host) ask(ctx context.Context, all *servers) report {
	ctx, cancel := context.WithTimeoutCause(ctx, h.config.Timeout, errSilent)
	defer cancel()
	asked := time.Now()
	s, err := all.ask(ctx, engine.OneByOne{Querier: h.conn})
	if err != nil {
		return report{host: h, err: cmp.Or(context.Cause(ctx), err)}
	}
	micros, err := strconv.ParseInt(s["now"], 10, 64)
	now := time.UnixMicro(micros)
	return report{host: h, server: s, err: cmp.Or(err, s.unwritable()), leastAhead: time.Until(now), mostAhead: now.Sub(asked)}
}

// primary connects to the host in use. The end of its term closes every connection that it has made.
type primary struct {
	*connector
	host *host
	term *engine.Term
}

func newPrimary(ctx context.Context, h *host, all *servers) (*primary, error) {
	p := &primary{host: h}
	config := h.config.Clone()
	config.DialFunc = p.dial
	connector, err := newConnector(config, all, server.unwritable)
	if err != nil {
		return nil, err
	}
	p.connector, p.term = connector, engine.NewTerm(ctx)
	return p, nil
}

func (p *primary) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := async.Until(ctx, p.term)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, network, address)
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return conn, err
	}
	return socket{TCPConn: tcp, stopGuard: async.CloseWhenDone(p.term, tcp)}, nil
}

// socket embeds the TCP connection, since the driver checks an idle one through its methods.
type socket struct {
	*net.TCPConn
	stopGuard func() bool
}

func (s socket) Close() error {
	guarded := s.stopGuard()
	if !guarded {
		return nil // the end of its term has closed it
	}
	return s.TCPConn.Close()
}
