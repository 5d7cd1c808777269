package sqlite

import (
	"fmt"
	"strings"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/storage/driver"
)

// hazards are settings of a connection, which cannot change inside a transaction. The system is a GOOS.
func hazards(system string) []engine.Hazard {
	const risk = "a power cut can lose confirmed messages"
	all := []engine.Hazard{{
		Setting: "synchronous", When: engine.OneOf("0", "1"), Serious: true,
		Risk:   risk,
		Remedy: "open the pool with _pragma=synchronous(FULL)",
	}}
	// On these systems a plain sync stops at the drive's cache. Any connection may run a checkpoint, so each needs the setting.
	if system == "darwin" || system == "ios" {
		all = append(all, engine.Hazard{
			Setting: "fullfsync", When: engine.OneOf("0"), Serious: true,
			Risk:   risk,
			Remedy: "open the pool with _pragma=fullfsync(1)",
		})
	}
	return all
}

func inspect(settings map[string]string) error {
	var missing []string
	if settings["journal_mode"] != "wal" {
		missing = append(missing, "_pragma=journal_mode(WAL)")
	}
	if level := settings["synchronous"]; level != "2" && level != "3" {
		missing = append(missing, "_pragma=synchronous(FULL)")
	}
	if settings["busy_timeout"] == "0" {
		missing = append(missing, "_pragma=busy_timeout(5000)")
	}
	if settings["short_column_names"] == "0" {
		missing = append(missing, "_pragma=short_column_names(1)")
	}
	if settings["full_column_names"] == "1" {
		missing = append(missing, "_pragma=full_column_names(0)")
	}
	if len(missing) > 0 {
		return fmt.Errorf("%w: the store needs a file opened with %s", driver.ErrInvalid, strings.Join(missing, " and "))
	}
	return nil
}
