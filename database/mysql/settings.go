package mysql

import (
	"fmt"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/storage/driver"
)

func hazards() []engine.Hazard {
	return []engine.Hazard{{
		Setting: "innodb_flush_log_at_trx_commit", When: engine.OneOf("0", "2"), Serious: true,
		Risk:   "a power cut loses the last second of confirmed messages",
		Remedy: "SET GLOBAL innodb_flush_log_at_trx_commit = 1, and the same in the option file",
	}, {
		Setting: "sync_binlog", When: func(value string) bool { return value != "1" }, Serious: true,
		Risk:   "a power cut can undo confirmed messages that the binary log had not synced",
		Remedy: "SET GLOBAL sync_binlog = 1, and the same in the option file",
	}, {
		Setting: "innodb_flush_method", When: engine.OneOf("nosync", "littlesync"), Serious: true,
		Risk:   "a power cut can lose confirmed messages",
		Remedy: "take innodb_flush_method out of the option file, and restart",
	}, {
		Setting: "Innodb_redo_log_enabled", When: engine.OneOf("off"), Serious: true,
		Risk:   "a crash loses the whole database",
		Remedy: "ALTER INSTANCE ENABLE INNODB REDO_LOG",
	}, {
		Setting: "table outside InnoDB", When: engine.Always, Serious: true, NoRollback: true,
		Risk:   "a crash or a rollback can lose confirmed messages",
		Remedy: "use ALTER TABLE to give it ENGINE = InnoDB",
	}, {
		Setting: "binlog_format", When: engine.OneOf("statement"),
		Risk:   "the server refuses every write at READ COMMITTED, which the store uses",
		Remedy: "SET GLOBAL binlog_format = ROW, and the same in the option file",
	}, {
		Setting: "innodb_doublewrite", When: engine.OneOf("0", "off", "detect_only"),
		Risk:   "a power cut can corrupt the database, unless the storage never tears a page",
		Remedy: "set innodb_doublewrite = ON in the option file, and restart",
	}}
}

// replication explains the rows of ReadReplication.
func replication(facts map[string]string) driver.Replication {
	const unreplicated = "everything since the last backup"
	switch s := server(facts); {
	case s.galera() && s["wsrep_cluster_size"] == "1":
		return driver.Replication{Setup: "Galera, with this node alone", Loss: unreplicated + ", or since another node was last a member"}
	case s.galera():
		return driver.Replication{Setup: fmt.Sprintf(
			"Galera, with %s members, arbitrators included; each node times leases by its own clock, so keep those synchronised",
			s["wsrep_cluster_size"])}
	case s.on("group_replication_group_name"):
		return groupReplication(s)
	case s.on("read_only") || s.on("slaves_running"):
		return driver.Replication{
			Setup: "this server is read-only or a replica",
			Loss:  "whatever the primary confirms without waiting for it; ask the primary, or give a DSN with every host",
		}
	case !s.on("log_bin"):
		return driver.Replication{Setup: "none, since the binary log is off", Loss: unreplicated}
	case s.on("rpl_semi_sync_master_enabled"):
		return semiSynchronous(s)
	case s["slaves_connected"] == "0":
		return driver.Replication{Setup: "no replica is connected", Loss: unreplicated + ", or since a replica was last connected"}
	default:
		replicas := "replicas connected: " + s["slaves_connected"]
		if s["slaves_connected"] == "" {
			replicas = "if there are replicas, which MySQL shows only to privileged users"
		}
		return driver.Replication{
			Setup: "asynchronous; " + replicas,
			Loss:  "what was confirmed and had not reached the promoted replica; to wait for one, turn on semi-synchronous replication",
		}
	}
}

func semiSynchronous(s server) driver.Replication {
	const unreceived = "what was confirmed and had not reached the promoted replica"
	setup := "semi-synchronous; replicas that acknowledge: " + s["rpl_semi_sync_master_clients"]
	if !s.on("rpl_semi_sync_master_status") {
		return driver.Replication{Setup: setup + "; it has fallen back to asynchronous", Loss: unreceived}
	}
	fallback := fmt.Sprintf("a commit has waited %s ms (rpl_semi_sync_*_timeout)", s["rpl_semi_sync_master_timeout"])
	if s["rpl_semi_sync_master_wait_no_slave"] == "OFF" || s["rpl_semi_sync_master_wait_no_replica"] == "OFF" {
		fallback = "too few replicas are connected, or " + fallback
	}
	return driver.Replication{
		Setup: setup,
		Loss: fmt.Sprintf("nothing, if the most advanced replica is promoted; but the server falls back to asynchronous once %s, "+
			"and then %s", fallback, unreceived),
	}
}

func groupReplication(s server) driver.Replication {
	found := driver.Replication{Setup: "Group Replication, with one primary"}
	if s["group_replication_consistency"] == "EVENTUAL" {
		found.Loss = "nothing, but a new primary may answer before it has applied all that was confirmed; " +
			"set group_replication_consistency to BEFORE_ON_PRIMARY_FAILOVER"
	}
	return found
}
