package relay_test

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/integration/faultproxy"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/relaytest"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// maxBody is about the largest body that the tests' brokers take.
const maxBody = 64 << 10

// parser is a target's New, which does not connect.
type parser func(url string) (relay.Target, error)

func (p parser) must(t *testing.T, url string) relay.Target {
	t.Helper()
	target, err := p(url)
	require.NoError(t, err)
	return target
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// broker is what the common tests need of a running broker.
type broker struct {
	parse parser
	// destination makes a new one. Its read returns all that has arrived there, once.
	destination func(t *testing.T) (url string, read func() []storage.Message)
	stop        func()
	restart     func(t *testing.T)
	// tooLarge is part of the reason given for an oversized message.
	tooLarge string
	// deduplicates says that the broker drops a repeated ID.
	deduplicates bool
}

// trial is one test's destination on a broker, and its store.
type trial struct {
	relaytest.Site
	broker
	url    string
	target relay.Target
	read   func() []storage.Message
}

func (b broker) run(t *testing.T, name string, test func(trial)) {
	t.Run(name, func(t *testing.T) {
		url, read := b.destination(t)
		test(trial{relaytest.NewSite(t), b, url, b.parse.must(t, url), read})
	})
}

func (b broker) runCommonTests(t *testing.T) {
	b.run(t, "messages arrive whole and in order", trial.arriveWhole)
	b.run(t, "a strict queue keeps its order among relays", trial.strictOrder)
	b.run(t, "the relay stops midway", trial.relayStops)
	b.run(t, "the broker stops midway", trial.brokerStops)
	b.run(t, "a crash before the ack repeats the IDs", trial.relayCrashes)
	b.run(t, "four relays send no duplicate", trial.fourRelays)
	b.run(t, "an oversized message dies alone", trial.oversized)
	b.run(t, "a password can come from a file", trial.passwordFile)
	b.run(t, "a wrong password ends the start", trial.wrongPassword)
}

// arrival makes a message of what a broker delivered.
func arrival(headers map[string]string, body []byte) storage.Message {
	m := storage.Message{ID: headers[relay.IDHeader], Topic: headers[relay.TopicHeader], Body: append([]byte(nil), body...)}
	delete(headers, relay.IDHeader)
	delete(headers, relay.TopicHeader)
	delete(headers, relay.TimestampHeader)
	if len(headers) > 0 {
		m.Headers = headers
	}
	return m
}

func (t trial) arriveWhole() {
	messages := append(teststore.Numbered("m", 600),
		storage.Message{ID: "empty"},
		storage.Message{
			ID: "naïve id", Topic: "orders.new", Body: []byte("\x00\xff\r\n"),
			Headers: map[string]string{"Trace-ID": "a: b", "lower": "é", "blank": ""},
		},
		// Each broker's instrumentation reads these as text, from its own kind of header and under these very names.
		storage.Message{ID: "traced", Headers: map[string]string{
			"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "tracestate": "shop=a:1,bank=b",
		}})
	t.Put(messages...)
	t.Drain(t.target, relay.Options{})
	require.Equal(t, messages, t.read())
}

func (t trial) strictOrder() {
	t.UsePolicy(storage.Policy{Strict: true})
	ids := t.Put(teststore.Numbered("m", 40)...)
	other := t.Start(t.target, relay.Options{})
	t.Drain(t.target, relay.Options{})
	other.Stop()
	require.Equal(t, ids, teststore.IDs(t.read()))
}

func (t trial) relayStops() {
	ids := t.Put(teststore.Numbered("m", 100)...)
	started := make(chan *relaytest.Running, 1)
	r := t.Start(&relaytest.Spy{Target: t.target, Before: relaytest.At(3, func() { (<-started).Cancel() })}, relay.Options{Window: 10})
	started <- r
	require.NoError(t, r.Wait())
	t.RequireUntouched()

	t.Drain(t.target, relay.Options{})
	require.Equal(t, ids, distinct(teststore.IDs(t.read())))
}

func (t trial) brokerStops() {
	t.UsePolicy(storage.Policy{MaxAttempts: 2, Backoff: time.Millisecond})
	ids := t.Put(teststore.Numbered("m", 500)...)
	var stopping sync.WaitGroup
	stopped := make(chan struct{})
	target := &relaytest.Spy{
		Target: t.target,
		Before: relaytest.At(3, func() { stopping.Go(t.stop) }), // races with that window
		After: relaytest.At(3, func() {
			stopping.Wait()
			close(stopped)
		}),
	}
	r := t.Start(target, relay.Options{Window: 50, Timeout: 3 * time.Second})
	<-stopped
	before := target.Failures.Load()
	fixture.Until(t.T, "the relay has tried more often than a message may", func() bool { return target.Failures.Load() >= before+3 })
	require.NotEmpty(t, t.Pending())

	t.restart(t.T)
	t.AwaitEmpty()
	r.Stop()
	require.Empty(t, t.Dead())
	require.Equal(t, ids, distinct(teststore.IDs(t.read())))
}

func (t trial) networkStalls() {
	proxy, url := faultproxy.StartURL(t, t.url)
	proxy.StallAfter(faultproxy.Contains("body of"))
	t.requireOutlastsSilence(t.parse.must(t.T, url), proxy.Resume)
}

// requireOutlastsSilence has a target that confirms nothing until resume is called.
func (t trial) requireOutlastsSilence(target relay.Target, resume func()) {
	ids := t.Put(teststore.Numbered("m", 50)...)
	watched := &relaytest.Spy{Target: target}
	r := t.Start(watched, relay.Options{Timeout: time.Second})
	fixture.Until(t.T, "the relay has timed out twice", func() bool { return len(watched.Sent()) > 0 && watched.Failures.Load() >= 2 })
	r.Stop()
	t.RequireUntouched()
	require.Len(t, t.Pending(), len(ids))

	resume()
	t.Drain(target, relay.Options{})
	require.Equal(t, ids, distinct(teststore.IDs(t.read())))
}

func (t trial) relayCrashes() {
	engine := memory.New()
	doomed, survivor := relaytest.OpenSite(t.T, engine.Open, ""), relaytest.OpenSite(t.T, engine.Open, "")
	ids := doomed.Put(teststore.Numbered("m", 5)...)
	crashing := &relaytest.Spy{Target: t.target, After: relaytest.At(1, func() { doomed.Close() })}
	require.ErrorIs(t, doomed.Start(crashing, relay.Options{Lease: 100 * time.Millisecond}).Wait(), storage.ErrClosed)

	again := &relaytest.Spy{Target: t.target}
	survivor.Drain(again, relay.Options{})
	require.ElementsMatch(t, ids, again.Sent())
	if !t.deduplicates {
		ids = slices.Repeat(ids, 2)
	}
	require.ElementsMatch(t, ids, teststore.IDs(t.read()))
}

func (t trial) fourRelays() {
	file := filepath.Join(t.TempDir(), "shared.db")
	s := relaytest.OpenSite(t.T, sqlite.Open, file)
	ids := s.Put(teststore.Numbered("m", 300)...)
	// Each holds its first window until all four have one.
	allAtWork := make(chan struct{})
	target := &relaytest.Spy{Target: t.target, Before: func(n int) {
		if n == 4 {
			close(allAtWork)
		}
		select {
		case <-allAtWork:
		case <-t.Context().Done():
		}
	}}
	for range 4 {
		relaytest.OpenSite(t.T, sqlite.Open, file).Start(target, relay.Options{Window: 20})
	}
	s.AwaitEmpty()
	require.ElementsMatch(t, ids, target.Sent())
	require.ElementsMatch(t, ids, teststore.IDs(t.read()))
}

func (t trial) oversized() {
	body := make([]byte, 2*maxBody)
	rand.Read(body)
	t.requireRefused(storage.Message{Body: body}, t.tooLarge)
}

// requireRefused sends a bad message in the middle of a window.
func (t trial) requireRefused(bad storage.Message, reason string) {
	t.Helper()
	if bad.ID == "" {
		bad.ID = "bad"
	}
	good := teststore.Numbered("m", 10)
	t.Put(slices.Insert(slices.Clone(good), 5, bad)...)
	t.Drain(t.target, relay.Options{})
	require.Len(t, t.Dead(), 1)
	require.Contains(t, t.Dead()[bad.ID], reason)
	require.Equal(t, teststore.IDs(good), distinct(teststore.IDs(t.read())))
}

func (t trial) changeURL(change func(*url.URL)) relay.Target {
	u, err := url.Parse(t.url)
	require.NoError(t, err)
	change(u)
	return t.parse.must(t.T, u.String())
}

func setOption(u *url.URL, name, value string) {
	options := u.Query()
	options.Set(name, value)
	u.RawQuery = options.Encode()
}

func (t trial) requireWorks(target relay.Target) {
	t.Helper()
	ids := t.Put(teststore.Numbered("m", 3)...)
	t.Drain(target, relay.Options{})
	require.Equal(t, ids, teststore.IDs(t.read()))
}

func (t trial) passwordFile() {
	t.requireWorks(t.changeURL(func(u *url.URL) {
		password, _ := u.User.Password()
		u.User = url.User(u.User.Username())
		setOption(u, "password_file", fixture.WriteFile(t.T, "\ufeff"+password+"\r\n"))
	}))
}

func (t trial) wrongPassword() {
	t.requireNoStart(t.changeURL(func(u *url.URL) { u.User = url.UserPassword(u.User.Username(), "secret") }), "")
}

// requireNoStart checks that a relay ends with a clear error, and has done no harm.
func (t trial) requireNoStart(target relay.Target, reason string) {
	t.Helper()
	s := relaytest.NewSite(t.T)
	s.Put(teststore.Numbered("m", 3)...)
	var log bytes.Buffer
	err := s.Start(target, relay.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}).Wait()
	t.Log(err)
	require.ErrorIs(t, err, relay.ErrSettings)
	require.ErrorContains(t, err, reason)
	require.NotContains(t, err.Error()+log.String(), "secret")
	s.RequireUntouched()
}

// serverTLS returns settings for a server on loopback, and the file that makes it trusted.
func serverTLS(t *testing.T) (*tls.Config, string) {
	authority := fixture.NewAuthority(t, t.TempDir(), "authority")
	return authority.ServerConfig(), authority.CertFile
}

// requireTLS reaches the destination through a host that speaks TLS.
func (t trial) requireTLS(scheme, host, authority string) {
	secure := func(u *url.URL) { u.Scheme, u.Host = scheme, host }
	t.requireNoStart(t.changeURL(secure), "certificate")
	t.requireWorks(t.changeURL(func(u *url.URL) {
		secure(u)
		setOption(u, "ca_file", authority)
	}))
}

// throughTLSProxy tests the scheme that is the plain one with an "s".
func (t trial) throughTLSProxy() {
	plain, err := url.Parse(t.url)
	require.NoError(t, err)
	config, authority := serverTLS(t.T)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	require.NoError(t, err)
	defer listener.Close()
	pipe := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", plain.Host); err == nil {
				go pipe(server, client)
				go pipe(client, server)
			}
		}
	}()
	t.requireTLS(plain.Scheme+"s", listener.Addr().String(), authority)
}

// newName suits a destination on any broker.
func newName() string { return strings.ToLower(rand.Text()[:10]) }
