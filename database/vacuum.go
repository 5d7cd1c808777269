package database

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/mappings"
)

const (
	// vacuumAfter is how many deliveries leave their lanes between two vacuums.
	vacuumAfter = 50_000
	// vacuumRest is the pause after a vacuum, as a multiple of the time that it took.
	vacuumRest = 10
)

// vacuum has the engine clear away dead rows as they pile up. Each claim must
// step over them, and PostgreSQL by itself looks only once a minute.
type vacuum struct {
	dead   atomic.Int64
	wanted chan struct{}
	close  func()
}

func startVacuum(ctx context.Context, db *database, log *slog.Logger) *vacuum {
	v := &vacuum{wanted: make(chan struct{}, 1)}
	v.close = async.Background(ctx, func(ctx context.Context) { v.run(ctx, db, log) })
	return v
}

func (v *vacuum) count(deadRows int) {
	total := v.dead.Add(int64(deadRows))
	if total < vacuumAfter {
		return
	}
	select {
	case v.wanted <- struct{}{}:
		v.dead.Store(0)
	default:
	}
}

func (v *vacuum) run(ctx context.Context, db *database, log *slog.Logger) {
	statements := db.render(nil, &mappings.Vacuum{})
	for len(statements) > 0 && async.Wait(ctx, v.wanted) {
		started := time.Now()
		err := db.once(ctx, engine.ForReading, statements)
		if err == nil {
			err = db.vacuumMessages(ctx)
		}
		if err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot vacuum", "error", err)
		}
		if !async.Sleep(ctx, vacuumRest*time.Since(started)) {
			return
		}
	}
}

// vacuumMessages waits until it is worth its cost, which grows with the backlog. Dead messages
// only take up space: no claim steps over them.
func (db *database) vacuumMessages(ctx context.Context) error {
	var bloat mappings.FindBloat
	if err := db.once(ctx, engine.ForReading, db.render(nil, &bloat)); err != nil || len(bloat.Rows) == 0 {
		return err
	}
	return db.once(ctx, engine.ForReading, db.render(nil, &mappings.VacuumMessages{}))
}
