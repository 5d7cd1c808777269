package stomp

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

// patience only keeps a failure from hanging.
const patience = time.Minute

// site is a server on loopback.
type site struct {
	*testing.T
	store   *storage.Store
	address string
	stop    func()
	log     fixture.Log
	// commits is held to keep the store from committing, and guards the error with which it fails to.
	commits sync.RWMutex
	failure error
}

type heldDriver struct {
	driver.Driver
	site *site
}

func (d heldDriver) Apply(ctx context.Context, commit driver.Commit) (driver.CommitResult, error) {
	d.site.commits.RLock()
	defer d.site.commits.RUnlock()
	if d.site.failure != nil {
		return driver.CommitResult{}, d.site.failure
	}
	return d.Driver.Apply(ctx, commit)
}

func newSite(t *testing.T, options Options, limits delivery.Limits) *site {
	t.Parallel()
	s := &site{T: t}
	options.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(t.Output(), &s.log), nil))
	hold := func(d driver.Driver) driver.Driver { return heldDriver{d, s} }
	s.store = teststore.OpenWith(t, faultdriver.Wrap(memory.Open, hold), "", storage.Options{})
	broker, err := delivery.Open(t.Context(), s.store, delivery.Options{Limits: limits, Logger: options.Logger})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, broker.Close()) })

	listener := fixture.Listen(t)
	ctx, cancel := context.WithCancel(context.Background())
	var serving sync.WaitGroup
	serving.Go(func() { assert.NoError(t, Serve(ctx, broker, listener, options)) })
	s.address, s.stop = listener.Addr().String(), func() { cancel(); serving.Wait() }
	t.Cleanup(s.stop)
	return s
}

func plainSite(t *testing.T) *site { return newSite(t, Options{}, delivery.Limits{}) }

// stored returns the messages of the queue q.
func (s *site) stored() []storage.Entry { return fixture.Collect(s.T, s.store.Peek(s.Context(), "q")) }

type client struct {
	*testing.T
	conn   *net.TCPConn
	frames *stompframe.Parser
}

func (s *site) dial() *client {
	address, err := net.ResolveTCPAddr("tcp", s.address)
	require.NoError(s, err)
	conn, err := net.DialTCP("tcp", nil, address)
	require.NoError(s, err)
	s.Cleanup(func() { conn.Close() })
	require.NoError(s, conn.SetDeadline(time.Now().Add(patience)))
	c := &client{s.T, conn, stompframe.NewParser(conn, stompframe.Unlimited{})}
	c.frames.MaxBody = storage.MaxBody
	return c
}

func (s *site) connect(headers ...string) *client {
	return s.connectAs(stompframe.Version12, headers...)
}

func (s *site) connectAs(v stompframe.Version, headers ...string) *client {
	c := s.dial()
	c.frame("CONNECT", append(headers, "accept-version:"+string(v))...)
	c.expect("CONNECTED")
	c.frames.Version = v
	return c
}

func (c *client) write(text string) {
	c.Helper()
	_, err := io.WriteString(c.conn, text)
	require.NoError(c, err)
}

func (c *client) frame(command string, headers ...string) {
	c.Helper()
	c.write(strings.Join(append([]string{command}, headers...), "\n") + "\n\n\x00")
}

// send sends a persistent message to the queue q.
func (c *client) send(body string, headers ...string) {
	c.Helper()
	c.write(strings.Join(append(append([]string{"SEND"}, headers...), "destination:/queue/q", "persistent:true", "", body+"\x00"), "\n"))
}

func (c *client) expect(command string) *stompframe.Frame {
	c.Helper()
	var f stompframe.Frame
	require.NoError(c, c.frames.SkipHeartBeats())
	require.NoError(c, c.frames.Read(&f))
	require.Equal(c, command, f.Command, f.Headers)
	return &f
}

func (c *client) expectReceipt(id string) {
	c.Helper()
	require.Equal(c, id, c.expect("RECEIPT").Get("receipt-id"))
}

// expectError reads the last frame of a connection.
func (c *client) expectError(text string) *stompframe.Frame {
	c.Helper()
	f := c.expect("ERROR")
	require.Contains(c, f.Get("message"), text)
	require.ErrorIs(c, c.frames.SkipHeartBeats(), io.EOF)
	return f
}
