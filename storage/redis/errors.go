package redis

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/storage/driver"
)

// The refusals that [redisDriver.recheck] can put right.
var (
	errNoPartition = fmt.Errorf("the partition is %w", driver.ErrNotFound)
	errChanged     = errors.New("the server has changed")
)

func needsRecheck(err error) bool {
	return errors.Is(err, errNoPartition) || errors.Is(err, errChanged) || errors.Is(err, driver.ErrSchemaOld)
}

// unsentError is a failure that came before the command was sent.
type unsentError struct{ error }

func (e unsentError) Unwrap() error { return e.error }

// explain wraps a client's error in the driver's. For a write that may have been sent, that includes ErrOutcomeUnknown.
func explain(ctx context.Context, err error, writes bool) error {
	if err == nil {
		return nil
	}
	_, answered := errors.AsType[goredis.Error](err)
	if answered {
		if refusal := explainRefusal(err); refusal != nil {
			return refusal
		}
	} else if ctx.Err() == nil {
		err = fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	} else if !errors.Is(err, ctx.Err()) {
		err = fmt.Errorf("%w: %w", ctx.Err(), err)
	}
	if !writes || isUnsent(err) {
		return err
	}
	// Redis does not undo a script that fails halfway, so the outcome is unknown even if it answered.
	return fmt.Errorf("%w: %w", driver.ErrOutcomeUnknown, err)
}

func isUnsent(err error) bool {
	_, unsent := errors.AsType[unsentError](err)
	failure, onNetwork := errors.AsType[*net.OpError](err)
	return unsent || onNetwork && failure.Op == "dial" || errors.Is(err, goredis.ErrPoolTimeout)
}

// codeOf returns the word that begins the server's error. If a command in a script fails, Redis
// before version 7 wraps its error as "ERR Error running script ...: -CODE ...".
func codeOf(err error) string {
	answer, answered := errors.AsType[goredis.Error](err)
	if !answered {
		return ""
	}
	text := answer.Error()
	if _, inner, wrapped := strings.Cut(text, ": -"); wrapped && strings.HasPrefix(text, "ERR Error running script") {
		text = inner
	}
	code, _, _ := strings.Cut(text, " ")
	return code
}

// explainRefusal returns nil unless the server's error says that nothing was written.
func explainRefusal(err error) error {
	switch codeOf(err) {
	case "RESTANTE":
		return explainScript(strings.TrimPrefix(err.Error(), "RESTANTE "))
	case "OOM", "LOADING", "BUSY", "READONLY", "MISCONF", "MASTERDOWN", "NOREPLICAS", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "REDIRECT":
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	case "NOAUTH", "WRONGPASS", "NOPERM", "CROSSSLOT":
		return err
	}
	if goredis.IsMaxClientsError(err) {
		return fmt.Errorf("%w: %w", driver.ErrUnavailable, err)
	}
	return nil
}

func explainScript(refusal string) error {
	switch code, detail, _ := strings.Cut(refusal, " "); code {
	case "LOCK_LOST":
		return driver.ErrLockLost
	case "IN_USE":
		return fmt.Errorf("the partition is %w: %s", driver.ErrInUse, detail)
	case "ID_TAKEN":
		return fmt.Errorf("%w: %q", driver.ErrConflict, detail)
	case "CONFLICT":
		return fmt.Errorf("%w: both partitions store %q", driver.ErrConflict, detail)
	case "NEW_SERVER", "NO_WAIT":
		return errChanged
	case "FORMAT":
		return checkFormat(detail)
	case "NO_REPLICAS":
		return fmt.Errorf("%w: %s", driver.ErrUnavailable, detail)
	case "ADOPTING":
		return parseAdoption(detail)
	case "OTHER_FORMAT":
		return otherFormatError(detail)
	case "NO_OTHER":
		return fmt.Errorf("the partition is %w", driver.ErrNotFound)
	default:
		return errNoPartition
	}
}

// isForbidden reports whether the user may not run a command, or the server has none of that name.
func isForbidden(err error) bool {
	return goredis.IsPermissionError(err) || goredis.HasErrorPrefix(err, "unknown command")
}
