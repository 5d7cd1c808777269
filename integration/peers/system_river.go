package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

const (
	// River fetches only as many jobs as it has idle workers, so it needs many.
	riverWorkers = 2000
	// River drops the events that find no room, so there is room for several batches of completions.
	riverEvents = 100_000
)

func riverContender() contender {
	return contender{name: "river", title: "River", engines: []string{"postgres"}, open: openRiver, lateAcks: true, spansProcesses: true, polls: true}
}

// riverJob is stored as JSON, the only form that River has, so the body is in base64.
type riverJob struct {
	Body []byte `json:"body"`
}

func (riverJob) Kind() string { return "message" }

type riverSystem struct {
	pool     *pgxpool.Pool
	poll     time.Duration
	producer *river.Client[pgx.Tx]
}

func openRiver(ctx context.Context, _ engine, dsn string, c config) (system, error) {
	pool, err := connectPgx(ctx, dsn, c.connections)
	return &riverSystem{pool: pool, poll: c.poll}, err
}

func (r *riverSystem) config() *river.Config {
	return &river.Config{FetchCooldown: pollInterval, FetchPollInterval: r.poll, Logger: slog.New(slog.DiscardHandler)}
}

func (r *riverSystem) Prepare(ctx context.Context, _ []string) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(r.pool), &rivermigrate.Config{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	r.producer, err = river.NewClient(riverpgxv5.New(r.pool), r.config())
	return err
}

func (r *riverSystem) Send(ctx context.Context, queue string, body []byte) error {
	_, err := r.producer.Insert(uninterrupted(ctx), riverJob{Body: body}, &river.InsertOpts{Queue: queue})
	return err
}

func (r *riverSystem) Fill(ctx context.Context, queue string, bodies [][]byte) error {
	jobs := make([]river.InsertManyParams, len(bodies))
	for i, body := range bodies {
		jobs[i] = river.InsertManyParams{Args: riverJob{Body: body}, InsertOpts: &river.InsertOpts{Queue: queue}}
	}
	_, err := r.producer.InsertManyFast(ctx, jobs)
	return err
}

// Consume counts a job once River says that its completion is committed.
func (r *riverSystem) Consume(ctx context.Context, queue string, handlers int, observer workload.Observer) error {
	var handled sync.Map // a job's ID to its workload.Moment
	config := r.config()
	config.Queues = map[string]river.QueueConfig{queue: {MaxWorkers: max(handlers, riverWorkers)}}
	config.Workers = river.NewWorkers()
	river.AddWorker(config.Workers, river.WorkFunc(func(_ context.Context, job *river.Job[riverJob]) error {
		handled.Store(job.ID, observer.Handled(job.Args.Body))
		return nil
	}))
	client, err := river.NewClient(riverpgxv5.New(r.pool), config)
	if err != nil {
		return err
	}
	completions, unsubscribe := client.SubscribeConfig(&river.SubscribeConfig{
		ChanSize: riverEvents, Kinds: []river.EventKind{river.EventKindJobCompleted},
	})
	defer unsubscribe()
	if err := client.Start(ctx); err != nil {
		return err
	}
	for event := range completions { // closed once the client has stopped
		if moment, found := handled.LoadAndDelete(event.Job.ID); found {
			observer.Acked(moment.(workload.Moment))
		}
	}
	<-client.Stopped()
	return errors.New("the client has stopped")
}

func (r *riverSystem) Close() error {
	r.pool.Close()
	return nil
}
