package worker

import (
	"errors"
	"fmt"
	"io"
)

// gate lets the campaign set the senders' pace.
type gate struct {
	reports io.Writer
	permits chan struct{}
}

func newGate(reports io.Writer) *gate {
	return &gate{reports: reports, permits: make(chan struct{})}
}

// pass reports a sender's last send, and waits for leave to make the next.
func (g *gate) pass(confirmed int) {
	fmt.Fprintln(g.reports, confirmed)
	<-g.permits
}

func (g *gate) listen(orders io.Reader) error {
	for permit := make([]byte, 1); ; g.permits <- struct{}{} {
		if _, err := io.ReadFull(orders, permit); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
