package serve

import (
	"context"
	"errors"
	"net"

	"github.com/restante-mq/restante/adapters/stomp"
	"github.com/restante-mq/restante/delivery"
)

// STOMP is versions 1.0, 1.1 and 1.2.
func STOMP() Protocol {
	return Protocol{Name: "stomp", usesTemp: true, overWebSocket: stomp.OverWebSocket, start: startSTOMP}
}

func startSTOMP(ctx context.Context, g *group, listener net.Listener) (func(), error) {
	broker, err := g.deliveryBroker(ctx)
	if err != nil {
		return nil, err
	}
	options := stomp.Options{
		Admission: g.Delivery.Admission, MaxBody: g.MaxBody, Logger: g.clientLog(), LogIn: g.Gate.logInToSTOMP,
	}
	g.Gate.watch(ctx, func(r *reload) { r.checking.Go(broker.Recheck) })
	return g.background(func() error { return stomp.Serve(ctx, broker, listener, options) }), nil
}

func (g *Gate) logInToSTOMP(ctx context.Context, login, passcode string, end func(error)) (delivery.User, error) {
	switch access, err := g.enter(ctx, login, passcode, end); {
	case errors.Is(err, errBusy):
		return delivery.User{}, errors.New("the broker is too busy to check the passcode; try again")
	case err != nil:
		return delivery.User{}, errors.New("the login or passcode is wrong")
	case g.access.Load() == nil: // there is no settings file, so there will never be rules
		return delivery.User{}, nil
	case !access.HasUsers():
		login = "" // it was not checked, so it owns nothing
	}
	return delivery.User{
		Name:       login,
		MaySend:    func(to delivery.Destination) bool { return g.Access().maySend(login, to.Name()) },
		MayReceive: func(from delivery.Destination) bool { return g.Access().mayReceive(login, from.Name()) },
	}, nil
}
