package address

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"os"
	"time"
)

// ClientID names an ingest's lasting session on the broker: the option client_id,
// or else a name that is the same for each run with this path and queue.
func (a *Address) ClientID(queue string) string {
	sum := sha256.Sum256([]byte(a.Path))
	return cmp.Or(a.Options["client_id"], fmt.Sprintf("restante-%s-%x", queue, sum[:4]))
}

// Watched reads a connection on which the broker has promised signs of life.
type Watched struct {
	Conn net.Conn
	// Silence, unless zero, is how long a read may wait.
	Silence time.Duration
}

func (l *Watched) Read(buffer []byte) (int, error) {
	if l.Silence > 0 {
		_ = l.Conn.SetReadDeadline(time.Now().Add(l.Silence)) // fails only if it is closed
	}
	n, err := l.Conn.Read(buffer)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("the broker has been silent for %v", l.Silence)
	}
	return n, err
}
