package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"

	"github.com/restante-mq/restante/adapters/socket"
)

// listen opens an endpoint, under the limit on connections and with any TLS and WebSocket.
func (g *group) listen(ctx context.Context, endpoint Endpoint) (_ net.Listener, url string, _ error) {
	tcp, err := endpoint.Address.listen()
	if err != nil {
		return nil, "", err
	}
	listener := socket.Limited(ctx, tcp, g.clientLog())
	scheme, path := endpoint.Protocol.Name, ""
	if endpoint.WebSocket {
		scheme, path = "ws", "/"+endpoint.Protocol.Name
	}
	if g.Gate.Access().HasTLS() && !endpoint.Protocol.Insecure {
		current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return g.Gate.Access().tls, nil }
		listener, scheme = tls.NewListener(listener, &tls.Config{GetConfigForClient: current}), scheme+"s"
	}
	if endpoint.WebSocket {
		listener, err = endpoint.Protocol.overWebSocket(listener, g.Origins...)
		if err != nil {
			return nil, "", errors.Join(err, tcp.Close())
		}
	}
	return listener, scheme + "://" + tcp.Addr().String() + path, nil
}

// merged accepts from several listeners, so that one server has all of a protocol's clients. Its address is the first one's.
type merged struct {
	listeners []net.Listener
	accepted  chan accepted
	closed    <-chan struct{}
	close     context.CancelFunc
	accepting sync.WaitGroup
}

type accepted struct {
	conn net.Conn
	err  error
}

func merge(listeners []net.Listener) net.Listener {
	if len(listeners) == 1 {
		return listeners[0]
	}
	open, cancel := context.WithCancel(context.Background())
	m := &merged{listeners: listeners, accepted: make(chan accepted), closed: open.Done(), close: cancel}
	for _, listener := range listeners {
		m.accepting.Go(func() { m.acceptFrom(listener) })
	}
	return m
}

func (m *merged) acceptFrom(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		select {
		case m.accepted <- accepted{conn, err}:
		case <-m.closed:
			if err == nil {
				conn.Close()
			}
			return
		}
	}
}

func (m *merged) Accept() (net.Conn, error) {
	select {
	case next := <-m.accepted:
		return next.conn, next.err
	case <-m.closed:
		return nil, net.ErrClosed
	}
}

func (m *merged) Close() error {
	m.close()
	defer m.accepting.Wait()
	return closeAll(m.listeners)
}

func (m *merged) Addr() net.Addr { return m.listeners[0].Addr() }

func closeAll(listeners []net.Listener) (err error) {
	for _, listener := range listeners {
		err = errors.Join(err, listener.Close())
	}
	return err
}
