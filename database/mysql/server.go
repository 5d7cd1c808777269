package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/scripts"
	"github.com/restante-mq/restante/storage/driver"
)

const (
	// The variable that holds the isolation level, and its name before MariaDB 11.1.
	isolation    = "transaction_isolation"
	oldIsolation = "tx_isolation"

	packetSetting = "max_allowed_packet"
)

// Why a server cannot be written to.
var (
	errReadOnly   = errors.New("the server is read-only")
	errReplica    = errors.New("the server is a replica")
	errNonPrimary = errors.New("the Galera node rejects queries, or is not in the primary component")
)

// server is the result of ReadServer or ReadReplication.
type server map[string]string

func (s server) on(name string) bool { return s[name] != "" && s[name] != "OFF" && s[name] != "0" }

func (s server) galera() bool { return s.on("wsrep_on") }

// unwritable says why what is written there would be refused or lost, if it would.
func (s server) unwritable() error {
	switch {
	case s.on("read_only") || s.on("innodb_read_only"):
		return errReadOnly
	case s.galera() && (!s.on("wsrep_ready") || s["wsrep_cluster_status"] != "Primary" || s["wsrep_reject_queries"] != "NONE"):
		return errNonPrimary
	case !s.galera() && s.on("slaves_running"):
		return errReplica
	default:
		return nil
	}
}

// synced is false for a Galera node that is catching up or giving another its data, and so holds up writes.
func (s server) synced() bool { return !s.galera() || s["wsrep_local_state_comment"] == "Synced" }

// identity is the same for the servers that show each other's writes at once.
func (s server) identity() string {
	if s.galera() {
		return s["wsrep_cluster_state_uuid"]
	}
	return s["location"]
}

// check refuses a server on which the store's guarantees cannot be kept.
func (s server) check() error {
	version, oldest := s["version"], []int{8, 0}
	if strings.Contains(version, "MariaDB") {
		oldest = []int{10, 6}
	}
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err == nil && slices.Compare([]int{major, minor}, oldest) < 0 {
		return fmt.Errorf("%w: the server is %s, and the store needs SKIP LOCKED, from MySQL 8 or MariaDB 10.6", driver.ErrInvalid, version)
	}
	if s.on("group_replication_group_name") && !s.on("group_replication_single_primary_mode") {
		return fmt.Errorf("%w: Group Replication in multi-primary mode cannot keep the broker lock or the order of a queue; "+
			"use single-primary mode", driver.ErrInvalid)
	}
	return nil
}

// fingerprint is what BorrowSession computes to tell that it is on a server like this one.
func (s server) fingerprint() uint32 {
	return crc32.ChecksumIEEE([]byte(s["version"] + s[packetSetting] + s["wsrep_on"]))
}

// compile returns the scripts with the macros that scriptsFor the server.
func (s server) compile() (*statement.Renderer, error) {
	suited := syntax()
	suited.Macros = map[string]string{"fingerprint": strconv.FormatUint(uint64(s.fingerprint()), 10)}
	if s[oldIsolation] != "" {
		suited.Macros["isolation"] = oldIsolation
	}
	if s["wsrep_on"] != "" {
		suited.Macros["if_wsrep"] = "%"
	}
	return statement.Compile(scripts.Files(), suited, "")
}

// servers is what a pool has learnt from the servers that it has connected to. Any connection may lead to a new one.
type servers struct {
	// plain is for the commands that are the same for every server.
	plain  *statement.Renderer
	traits atomic.Pointer[engine.Traits]

	mu        sync.Mutex
	renderers map[uint32]*statement.Renderer
}

func newServers() (*servers, error) {
	plain, err := server{}.compile()
	all := &servers{plain: plain, renderers: map[uint32]*statement.Renderer{}}
	all.traits.Store(&engine.Traits{})
	return all, err
}

// Traits returns the strictest of all the servers' traits.
func (all *servers) Traits() engine.Traits { return *all.traits.Load() }

// ask reads what the server of a connection is.
func (all *servers) ask(ctx context.Context, conn engine.Sender) (server, error) {
	var read mappings.ReadServer
	err := conn.Send(ctx, all.plain.Render(nil, &read))
	return read.Values(), err
}

// add checks a server, adds its traits, and returns the scripts for it.
func (all *servers) add(s server) (renderer *statement.Renderer, err error) {
	if err := s.check(); err != nil {
		return nil, err
	}
	packet, err := strconv.Atoi(s[packetSetting])
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", packetSetting, err)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	traits := all.Traits()
	traits.MaxPacket, traits.PacketSetting = min(packet, cmp.Or(traits.MaxPacket, packet)), packetSetting
	traits.Galera = traits.Galera || s.galera()
	traits.SnapshotIsolation = s["innodb_snapshot_isolation"] != ""
	all.traits.Store(&traits)
	renderer = all.renderers[s.fingerprint()]
	if renderer == nil {
		renderer, err = s.compile()
		all.renderers[s.fingerprint()] = renderer
	}
	return renderer, err
}
