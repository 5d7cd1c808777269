package stomp

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/storage"
)

// link is a connection that sends. Any failure ends it, so a receipt always belongs to the current window.
type link struct {
	*connection
	destination string
	receipts    chan string
}

func newLink(c *connection, destination string) *link {
	l := &link{connection: c, destination: destination, receipts: make(chan string, storage.MaxReceive)}
	c.listen(func(f *stompframe.Frame) error {
		if f.Command != "RECEIPT" {
			return fmt.Errorf("the broker sent %.40q, not a RECEIPT", f.Command)
		}
		select {
		case l.receipts <- f.Get("receipt-id"):
		case <-l.open.Done():
		}
		return nil
	})
	return l
}

// Send puts a window for ActiveMQ in a transaction, or that would sync its disk for each message in turn. It commits only
// once each SEND has its receipt, since ActiveMQ goes on after an ERROR. RabbitMQ gives no such receipt inside a transaction.
func (l *link) Send(ctx context.Context, messages []storage.Message) []error {
	transaction := ""
	if l.isActiveMQ() && len(messages) > 1 {
		transaction = "window"
		l.write("BEGIN", "transaction", transaction)
	}
	outcomes, awaited := make([]error, len(messages)), map[string]bool{}
	for i, m := range messages {
		receipt := strconv.Itoa(i)
		head := appendHeaders([]byte("SEND\n"), "destination", l.destination, "receipt", receipt, "transaction", transaction)
		if head, outcomes[i] = appendMessage(head, m); outcomes[i] == nil && l.isActiveMQ() {
			outcomes[i] = checkForActiveMQ(head)
		}
		if outcomes[i] == nil {
			awaited[receipt] = true
			l.out.Write(func(out []byte) []byte { return stompframe.AppendBody(append(out, head...), m.Body) }, nil)
		}
	}
	err := l.await(ctx, awaited)
	if err == nil && transaction != "" {
		l.write("COMMIT", "transaction", transaction, "receipt", transaction)
		err = l.await(ctx, map[string]bool{transaction: true})
	}
	for i := range outcomes {
		if outcomes[i] == nil && (awaited[strconv.Itoa(i)] || transaction != "") {
			outcomes[i] = err
		}
	}
	return outcomes
}

// await deletes each receipt as it comes.
func (l *link) await(ctx context.Context, awaited map[string]bool) error {
	defer context.AfterFunc(ctx, func() { l.fail(context.Cause(ctx)) })()
	for len(awaited) > 0 {
		select {
		case receipt := <-l.receipts:
			delete(awaited, receipt)
		case <-l.open.Done():
			if len(l.receipts) == 0 { // others came just before the end
				return context.Cause(l.open)
			}
		}
	}
	return nil
}

func (l *link) Broken() bool { return l.open.Err() != nil }

func (l *link) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	l.close(ctx)
}
