// Package transient tells the failures of a store that are worth waiting out.
package transient

import (
	"errors"

	"github.com/restante-mq/restante/storage"
)

// Is reports whether an open store failed for a reason that may pass.
func Is(err error) bool {
	return !errors.Is(err, storage.ErrClosed) &&
		(errors.Is(err, storage.ErrUnavailable) || errors.Is(err, storage.ErrOutcomeUnknown))
}
