package serve

import (
	"context"
	"net"

	"github.com/restante-mq/restante/adapters/zeromq"
)

// ZeroMQ is Zongsoft's QueueServer protocol. Its endpoint is the one for discovery.
func ZeroMQ() Protocol { return Protocol{Name: "zeromq", Open: true, spills: true, start: startZeroMQ} }

func startZeroMQ(ctx context.Context, t *tenure, discovery net.Listener) (func(), error) {
	broker, err := t.deliveryBroker(ctx)
	if err != nil {
		return nil, err
	}
	address, err := ParseAddress(discovery.Addr().String())
	var others []net.Listener
	for i := 0; err == nil && i < len(t.Delivery.ZeroMQPorts); i++ {
		address.tcp.Port = int(t.Delivery.ZeroMQPorts[i])
		var listener net.Listener
		if listener, err = address.listen(); err == nil {
			others = append(others, listener)
		}
	}
	if err != nil {
		for _, listener := range others {
			listener.Close()
		}
		return nil, err
	}
	listeners := zeromq.Listeners{Discovery: discovery, Control: others[0], Incoming: others[1], Outgoing: others[2]}
	options := zeromq.Options{MaxBody: t.MaxBody, Logger: t.clientLog()}
	return t.background(func() error { return zeromq.Serve(ctx, broker, listeners, options) }), nil
}
