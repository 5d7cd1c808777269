package main

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	wsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

// watermillBatch is how many messages one transaction reads and acknowledges.
const watermillBatch = 1000

type watermillSchema string

const (
	// queueSchema deletes what is acknowledged.
	queueSchema watermillSchema = "queue"
	// offsetsSchema, the default, keeps every message and moves an offset.
	offsetsSchema watermillSchema = "offsets"
)

func watermillContender(schema watermillSchema) contender {
	return contender{
		name: "watermill", title: "watermill-sql, " + string(schema) + " schema",
		engines: []string{"postgres", "mariadb"}, spansProcesses: true, polls: true,
		open: func(ctx context.Context, e engine, dsn string, c config) (system, error) {
			if e.name == "postgres" {
				return openWatermillOnPostgres(ctx, schema, dsn, c)
			}
			return openWatermillOnMySQL(ctx, schema, e, dsn, c)
		},
	}
}

type watermillSystem struct {
	db        wsql.Beginner
	close     func()
	poll      time.Duration
	schema    wsql.SchemaAdapter
	offsets   wsql.OffsetsAdapter
	publisher *wsql.Publisher
}

func openWatermillOnPostgres(ctx context.Context, schema watermillSchema, dsn string, c config) (system, error) {
	pool, err := connectPgx(ctx, dsn, c.connections)
	if err != nil {
		return nil, err
	}
	w := &watermillSystem{db: wsql.BeginnerFromPgx(pool), close: pool.Close, poll: c.poll}
	binary := func(string) string { return "BYTEA" }
	if schema == queueSchema {
		w.schema = wsql.PostgreSQLQueueSchema{GeneratePayloadType: binary, SubscribeBatchSize: watermillBatch}
		w.offsets = wsql.PostgreSQLQueueOffsetsAdapter{DeleteOnAck: true}
	} else {
		w.schema = wsql.DefaultPostgreSQLSchema{GeneratePayloadType: binary, SubscribeBatchSize: watermillBatch}
		w.offsets = wsql.DefaultPostgreSQLOffsetsAdapter{}
	}
	return w, nil
}

func openWatermillOnMySQL(ctx context.Context, schema watermillSchema, e engine, dsn string, c config) (system, error) {
	db, err := e.sql.connect(ctx, dsn, c.connections)
	if err != nil {
		return nil, err
	}
	w := &watermillSystem{db: wsql.BeginnerFromStdSQL(db), close: func() { db.Close() }, poll: c.poll}
	binary := func(string) string { return "LONGBLOB" }
	if schema == queueSchema {
		w.schema = wsql.MySQLQueueSchema{GeneratePayloadType: binary, SubscribeBatchSize: watermillBatch}
		w.offsets = wsql.MySQLQueueOffsetsAdapter{DeleteOnAck: true}
	} else {
		w.schema = wsql.DefaultMySQLSchema{GeneratePayloadType: binary, SubscribeBatchSize: watermillBatch}
		w.offsets = wsql.DefaultMySQLOffsetsAdapter{}
	}
	return w, nil
}

func (w *watermillSystem) subscriber(db wsql.Beginner) (*wsql.Subscriber, error) {
	return wsql.NewSubscriber(db, wsql.SubscriberConfig{
		SchemaAdapter: w.schema, OffsetsAdapter: w.offsets,
		PollInterval: w.poll, RetryInterval: w.poll,
		AckDeadline: new(time.Duration), // none, which saves a timer for each message
	}, nil)
}

func (w *watermillSystem) Prepare(_ context.Context, queues []string) error {
	subscriber, err := w.subscriber(w.db)
	if err != nil {
		return err
	}
	defer subscriber.Close()
	for _, queue := range queues {
		if err := subscriber.SubscribeInitialize(queue); err != nil {
			return err
		}
	}
	w.publisher, err = wsql.NewPublisher(w.db, wsql.PublisherConfig{SchemaAdapter: w.schema}, nil)
	return err
}

func (w *watermillSystem) Send(_ context.Context, queue string, body []byte) error {
	return w.publisher.Publish(queue, message.NewMessage(watermill.NewUUID(), body))
}

func (w *watermillSystem) Fill(_ context.Context, queue string, bodies [][]byte) error {
	messages := make([]*message.Message, len(bodies))
	for i, body := range bodies {
		messages[i] = message.NewMessage(watermill.NewUUID(), body)
	}
	return w.publisher.Publish(queue, messages...)
}

// Consume has one handler. A subscriber waits for each message's ack before it
// gives the next, and a second subscriber would wait for the first one's locks.
func (w *watermillSystem) Consume(ctx context.Context, queue string, _ int, observer workload.Observer) error {
	db := &ackCounter{Beginner: w.db, observer: observer}
	subscriber, err := w.subscriber(db)
	if err != nil {
		return err
	}
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(ctx, queue)
	if err != nil {
		return err
	}
	for m := range messages {
		if tx, ok := wsql.TxFromContext(m.Context()); ok {
			batch := tx.(*countedTx)
			batch.handled <- observer.Handled(m.Payload)
		}
		m.Ack()
	}
	return errors.New("the subscriber has stopped")
}

func (w *watermillSystem) Close() error {
	w.close()
	return nil
}

// ackCounter counts acknowledgements when their transaction commits, since a
// message's Ack returns before anything is stored.
type ackCounter struct {
	wsql.Beginner
	observer workload.Observer
}

func (a *ackCounter) BeginTx(ctx context.Context, options *sql.TxOptions) (wsql.Tx, error) {
	tx, err := a.Beginner.BeginTx(ctx, options)
	return &countedTx{Tx: tx, observer: a.observer, handled: make(chan workload.Moment, watermillBatch)}, err
}

type countedTx struct {
	wsql.Tx
	observer workload.Observer
	handled  chan workload.Moment
}

func (t *countedTx) Commit() error {
	err := t.Tx.Commit()
	for err == nil && len(t.handled) > 0 {
		t.observer.Acked(<-t.handled)
	}
	return err
}
