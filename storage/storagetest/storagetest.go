// Package storagetest checks that an engine keeps the promises of package
// storage. A driver's tests call [Run].
//
// Nothing in the suite depends on the engine's speed. Its model test replays
// fixed seeds; with any -rapid flag, such as -rapid.checks=500, it explores new
// ones and shrinks what fails.
package storagetest

import (
	"reflect"
	"testing"

	"github.com/restante-mq/restante/storage"
)

// Database is where one test opens its stores, several at a time. It may hold
// other partitions: each test has a broker name of its own, and destroys the
// partitions that it made.
type Database struct {
	Open   storage.Opener
	DSN    string
	Schema string

	// Work returns how much the engine has done so far, in any unit that a scan
	// raises: rows or keys read, pages, commands. It is for [RunBounded]. If it is nil,
	// the bytes that this process has allocated are counted. That finds a driver
	// that loads the backlog, but not a scan that stays inside a server.
	Work func() int
	// Vacuum, unless nil, is called before work is counted. It clears away deleted
	// rows, as the engine would do by itself in time.
	Vacuum func()
}

// Run runs the suite as subtests of t, one at a time. It calls newDatabase once for each.
// With -short it runs only the topics in which goroutines compete, which suits the race detector.
func Run(t *testing.T, newDatabase func(t *testing.T) Database) {
	t.Helper()
	t.Run("OpensFromEightStoresTogether", func(t *testing.T) { opensTogether(t, newDatabase(t)) })
	runTopic[brokerLock](t, "BrokerLock", newDatabase)
	runTopic[consumers](t, "Consumers", newDatabase)
	runTopic[contention](t, "Contention", newDatabase)
	runTopic[feeds](t, "Feeds", newDatabase)
	if testing.Short() {
		return
	}
	runTopic[queues](t, "Queues", newDatabase)
	runTopic[leases](t, "Leases", newDatabase)
	runTopic[retries](t, "Retries", newDatabase)
	runTopic[strictOrder](t, "StrictOrder", newDatabase)
	runTopic[keys](t, "Keys", newDatabase)
	runTopic[controls](t, "Controls", newDatabase)
	runTopic[expiry](t, "Expiry", newDatabase)
	runTopic[duplicates](t, "Duplicates", newDatabase)
	runTopic[subscriptions](t, "Subscriptions", newDatabase)
	runTopic[selectors](t, "Selectors", newDatabase)
	runTopic[records](t, "Records", newDatabase)
	runTopic[batches](t, "Batches", newDatabase)
	runTopic[exactBytes](t, "ExactBytes", newDatabase)
	runTopic[bounds](t, "Bounds", newDatabase)
	t.Run("Bounded", func(t *testing.T) { RunBounded(t, newDatabase(t)) })
	runTopic[partitions](t, "Partitions", newDatabase)
	runTopic[transfers](t, "Transfers", newDatabase)
	runTopic[statistics](t, "Statistics", newDatabase)
	runTopic[estimates](t, "Estimates", newDatabase)
	t.Run("AgreesWithModel", func(t *testing.T) { agreesWithModel(t, newDatabase(t)) })
}

// runTopic runs each exported method of Topic as a test, on a fixture of its own.
func runTopic[Topic ~struct{ *fixture }](t *testing.T, name string, newDatabase func(*testing.T) Database) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		for method := range reflect.TypeFor[Topic]().Methods() {
			t.Run(method.Name, func(t *testing.T) {
				topic := Topic{newFixture(t, newDatabase(t))}
				method.Func.Call([]reflect.Value{reflect.ValueOf(topic)})
			})
		}
	})
}
