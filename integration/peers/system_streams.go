package main

import (
	"context"
	"errors"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/cmd/restante/workload"
)

const streamsGroup = "handlers"

func streamsContender() contender {
	return contender{
		name: "streams", title: "Bare Redis Streams", engines: []string{"redis"}, spansProcesses: true,
		open: func(_ context.Context, _ engine, dsn string, c config) (system, error) {
			client, err := connectRedis(dsn, 2*c.connections+1)
			return streams{client}, err
		},
	}
}

// streams gives each producer and handler a connection. It is spared the removal of what is acknowledged.
type streams struct{ *goredis.Client }

func (s streams) Prepare(ctx context.Context, queues []string) error {
	for _, queue := range queues {
		// Another process may have made the group.
		if err := s.XGroupCreateMkStream(ctx, queue, streamsGroup, "0").Err(); err != nil && !goredis.HasErrorPrefix(err, "BUSYGROUP") {
			return err
		}
	}
	return nil
}

func streamEntry(queue string, body []byte) *goredis.XAddArgs {
	return &goredis.XAddArgs{Stream: queue, Values: []any{"body", body}}
}

func (s streams) Send(ctx context.Context, queue string, body []byte) error {
	return s.XAdd(uninterrupted(ctx), streamEntry(queue, body)).Err()
}

func (s streams) Fill(ctx context.Context, queue string, bodies [][]byte) error {
	pipeline := s.Pipeline()
	for _, body := range bodies {
		pipeline.XAdd(ctx, streamEntry(queue, body))
	}
	_, err := pipeline.Exec(ctx)
	return err
}

func (s streams) Consume(ctx context.Context, queue string, handlers int, observer workload.Observer) error {
	const prefetch = 512
	jobs := make(chan job, prefetch)
	read := &goredis.XReadGroupArgs{Group: streamsGroup, Consumer: "one", Streams: []string{queue, ">"}, Count: prefetch, Block: 100 * time.Millisecond}
	return dispatch(ctx, handlers, observer, jobs, func(ctx context.Context) error {
		for ctx.Err() == nil {
			found, err := s.XReadGroup(ctx, read).Result()
			if errors.Is(err, goredis.Nil) {
				continue
			} else if err != nil {
				return err
			}
			for _, m := range found[0].Messages {
				body, _ := m.Values["body"].(string)
				offer(ctx, jobs, job{body: []byte(body), ack: func(ctx context.Context) error { return s.XAck(ctx, queue, streamsGroup, m.ID).Err() }})
			}
		}
		return nil
	})
}
