package main

import (
	"context"
	"errors"

	"github.com/restante-mq/restante/cmd/restante/workload"
	"github.com/restante-mq/restante/storage"
)

const restanteName = "restante"

func restanteContender() contender {
	return contender{
		name: restanteName, title: "Restante", spansProcesses: true,
		engines: enginesWhere(func(e engine) bool { return e.opener != nil }),
		open: func(ctx context.Context, e engine, dsn string, c config) (system, error) {
			store, err := openStore(ctx, e, dsn, storage.Options{})
			return newRestante(store, c.ownConsumers), err
		},
	}
}

// restante is a store with the variations that only this program measures.
type restante struct {
	workload.Restante
	// ownConsumers gives each handler a Consume loop.
	ownConsumers bool
	// template is what Fill sends, apart from the body.
	template storage.Message
}

func newRestante(store *storage.Store, ownConsumers bool) restante {
	return restante{Restante: workload.Restante{Store: store}, ownConsumers: ownConsumers}
}

func (r restante) Fill(ctx context.Context, queue string, bodies [][]byte) error {
	messages := make([]storage.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = r.template
		messages[i].Body = body
	}
	_, err := r.Store.SendMany(ctx, queue, messages)
	return err
}

func (r restante) Consume(ctx context.Context, queue string, handlers int, observer workload.Observer) error {
	if !r.ownConsumers {
		return r.Restante.Consume(ctx, queue, handlers, observer)
	}
	return workload.Together(ctx, handlers, func(ctx context.Context) error {
		for d, err := range r.Store.Consume(ctx, queue) {
			if err != nil {
				return err
			}
			handled := observer.Handled(d.Body)
			if err := d.Ack(ctx); err != nil {
				return err
			}
			observer.Acked(handled)
		}
		return nil
	})
}

func (r restante) Close() error { return r.Store.Close() }

func openStore(ctx context.Context, e engine, dsn string, options storage.Options) (*storage.Store, error) {
	options.Identity.Name = "peers"
	return storage.Open(ctx, e.opener, dsn, options)
}

// withStore lends use a store with the default options, on an empty database.
func (s site) withStore(ctx context.Context, use func(store *storage.Store, dsn string) error) error {
	return s.withDatabase(ctx, func(dsn string) error {
		store, err := openStore(ctx, s.engine, dsn, storage.Options{})
		if err != nil {
			return err
		}
		return errors.Join(use(store, dsn), store.Close())
	})
}
