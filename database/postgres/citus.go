package postgres

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// citus describes a schema that Citus keeps on one worker.
func citus() *engine.Citus {
	distributed := syntax()
	distributed.Base, distributed.Folder = distributed.Folder, "citus"
	// One statement must take all the messages of a command.
	distributed.MaxRows, distributed.Padded = 512, true
	return &engine.Citus{Syntax: distributed, CheckPlacement: checkPlacement, Replication: citusReplication, Classify: classifyCitus}
}

func checkPlacement(placement mappings.Placement, schema string, readOnly bool) error {
	switch {
	case placement.Coordinator == 0:
		return fmt.Errorf("%w: this server is a Citus worker, whose sequences do not follow the order of sends; connect to the coordinator",
			driver.ErrInvalid)
	case placement.Whole == 0:
		return fmt.Errorf("%w: Citus distributes the store's tables one by one, and they must be together on one worker; "+
			"use undistribute_table on each, and then citus_schema_distribute", driver.ErrInvalid)
	case placement.MayUseSequences == 0 && !readOnly:
		return fmt.Errorf("%w: on Citus the store draws from its sequences itself; GRANT USAGE ON ALL SEQUENCES IN SCHEMA %s to its user",
			driver.ErrInvalid, pgx.Identifier{schema}.Sanitize())
	}
	return nil
}

func citusReplication(placement mappings.Placement, coordinator driver.Replication, facts map[string]string) driver.Replication {
	worker := replication(facts)
	var losses []string
	if worker.Loss != "" {
		losses = append(losses, "with the worker, "+worker.Loss)
	}
	if coordinator.Loss != "" {
		losses = append(losses, "with the coordinator, no message, unless it forgets that the schema has moved")
	}
	return driver.Replication{
		Setup: fmt.Sprintf("Citus, with the schema on the worker %s (%s), behind the coordinator (%s)", placement.Worker, worker.Setup, coordinator.Setup),
		Loss:  strings.Join(losses, "; "),
	}
}

func classifyCitus(err error) engine.Fault {
	if failure, answered := errors.AsType[*pgconn.PgError](err); answered {
		switch failure.Code {
		case "22012": // division by zero, by which the check of the fence fails
			return engine.Raced
		case "XX000": // the only code that Citus gives when the worker has not answered a COMMIT
			return engine.Lost
		}
	}
	return classify(err)
}
