package database

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/span"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// Surveys lets a test do the work of a driver's surveyor for one queue.
type Surveys struct {
	t     *testing.T
	d     *sqlDriver
	queue int64
}

// TakeOverSurveys stops the surveyor. The driver must have used the queue.
func TakeOverSurveys(t *testing.T, d driver.Driver, queue string) Surveys {
	t.Helper()
	s := Surveys{t: t, d: d.(*sqlDriver)}
	s.d.surveyor.stop()
	s.d.spec.SlowLook = 1
	ref, cached := s.d.keys.Load().cachedQueue(queue)
	require.True(t, cached)
	s.queue = ref.key
	return s
}

func (s Surveys) Start() error {
	_, err := s.d.startSurveys(s.t.Context(), s.queue)
	return err
}

// Narrow makes the two surveys after which the spans have nothing but deliveries.
func (s Surveys) Narrow() {
	s.t.Helper()
	for range 2 {
		require.NoError(s.t, s.d.survey(s.t.Context(), s.queue))
	}
}

func (s Surveys) Round() { require.NoError(s.t, s.d.makeRound(s.t.Context())) }

// Spans returns those of a lane.
func (s Surveys) Spans(lane driver.Lane) span.Set {
	s.t.Helper()
	scope := s.d.newScope()
	read := mappings.ReadSpans{Partition: scope.partition, Queue: s.queue}
	require.NoError(s.t, scope.read(s.t.Context(), &read))
	return spansOf(read.Rows).In(lane)
}

// BeginWrite leaves a transaction of the store open until end is called.
func (s Surveys) BeginWrite() (end func()) {
	begun, ending, ended := make(chan struct{}), make(chan struct{}), make(chan error)
	go func() {
		ended <- s.d.write(s.t.Context(), 0, func(tx *transaction) error {
			err := tx.run(s.t.Context(), &mappings.ReadClock{})
			close(begun)
			<-ending
			return err
		})
	}()
	<-begun
	return func() {
		close(ending)
		require.NoError(s.t, <-ended)
	}
}

// Review has the next survey ask whether it is needed, and find that looks are quick.
func (s Surveys) Review() {
	s.d.spec.SlowLook = lastReview
	require.NoError(s.t, s.d.write(s.t.Context(), 0, func(tx *transaction) error {
		tx.add(&mappings.TakeSpans{Queue: s.queue, Review: 1})
		tx.addSurveyed(s.queue, wholeLanes())
		return nil
	}))
	require.NoError(s.t, s.d.survey(s.t.Context(), s.queue))
}
