package engine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/restante-mq/restante/storage/driver"
)

// Fault is what an error means for a transaction.
type Fault int

const (
	// Lost means that no answer came, so a commit may have happened. Unknown errors count as this.
	Lost Fault = iota
	// Unsent means that nothing was written, and that the connection is of no further use.
	Unsent
	// Refused means that the server would refuse it again.
	Refused
	// Unavailable is a refusal that may pass, such as a full disk.
	Unavailable
	// Busy is a lock that did not come free in time.
	Busy
	// Raced is a deadlock or a duplicate key, which a new try resolves.
	Raced
	// StaleKey is a cached key that has failed its check, which a try with fresh keys resolves.
	StaleKey
)

// ErrAbsent says that connecting would create the database.
var ErrAbsent = errors.New("the database does not exist")

// BadDSN refuses a DSN for a reason that quotes no password.
func BadDSN(reason error) error {
	return fmt.Errorf("%w: the DSN is refused: %w", driver.ErrInvalid, reason)
}

// DriverRefuses is [BadDSN] for a Go driver's error, which may quote a password. So it says which settings are left to suspect.
func DriverRefuses(suspects string, err error) error {
	if file, ok := errors.AsType[*fs.PathError](err); ok {
		return BadDSN(fmt.Errorf("it names a file that cannot be read: %w", file))
	}
	return BadDSN(errors.New("the driver cannot use its " + suspects))
}

// Unreachable marks a failure to connect as ErrUnavailable, unless the server would refuse the login again.
func Unreachable(ctx context.Context, err error, classify func(error) Fault) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case classify(err) == Refused:
		return err
	default:
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	}
}
