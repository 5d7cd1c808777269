package serve

import (
	"context"
	"net"

	"github.com/restante-mq/restante/adapters/stomp"
)

// STOMP is versions 1.1 and 1.2.
func STOMP() Protocol { return Protocol{Name: "stomp", spills: true, start: startSTOMP} }

func startSTOMP(ctx context.Context, t *tenure, listener net.Listener) (func(), error) {
	broker, err := t.deliveryBroker(ctx)
	if err != nil {
		return nil, err
	}
	options := stomp.Options{
		Admission: t.Delivery.Admission, MaxBody: t.MaxBody, Logger: t.clientLog(),
		Authenticate: func(ctx context.Context, login, passcode string) bool {
			return t.Access.admits(ctx, login, []byte(passcode))
		},
	}
	return t.background(func() error { return stomp.Serve(ctx, broker, listener, options) }), nil
}
