package mochi

import (
	"context"
	"hash/maphash"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	mochistorage "github.com/mochi-mqtt/server/v2/hooks/storage"
	"golang.org/x/sync/semaphore"

	"github.com/restante-mq/restante/delivery"
	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// How the hook works
//
// mochi's in-flight table drops and reorders messages, and mixes up the packet IDs of the two
// directions. So mochi only decodes packets, matches topics and acknowledges, and the hook does the rest:
//
//  1. A reader hands mochi each packet once it has arrived whole (reader.go).
//  2. OnPublish commits the message to the queues of the persistent sessions that get it at QoS 1
//     or 2, and pushes it to every other subscriber's backlog (route.go). Then mochi acknowledges it.
//  3. A sessionConn sends a queue to its client (sessionconn.go) and tracks the exchanges in a
//     window (window.go). A backlog does both for the messages in memory (backlog.go).
//
// Wills (will.go), the store's own topics (bridge.go) and what a member of a shared subscription
// leaves behind (share.go, reassign.go) join that path at step 2.
//
// Goroutines. Hook events run on the client's read loop, which is mochi's and which they may block.
// While it is blocked, the reader has a goroutine that takes pings and acknowledgements. A backlog
// has one that writes. A sessionConn has two: one sends, and one stores the acknowledgements.
// Init starts the workers for periodic jobs.
//
// Locks, outermost first: ending, session.mu, a topic lock, retaining, copying, routing. These may be held
// across calls to the store. hook.mu, and the mutex of a backlog, window, reader, table or index, never are.
// A method whose name ends in Locked needs its receiver's mutex.

const checkInterval = 250 * time.Millisecond

type hook struct {
	mqtt.HookBase
	privateFields
	// ctx never ends, since mochi gives hooks no context. The store's timeout bounds each write.
	ctx    context.Context
	server *mqtt.Server
	store  *storage.Store
	window int
	owner  func(*mqtt.Client) string
	// authenticators and selectors are the other hooks that this one calls in mochi's place.
	authenticators, selectors []mqtt.Hook
	// anonymous is [Options.Anonymous], and allowsAll its default.
	anonymous func() bool
	allowsAll bool
	// restored is true once memory has all the stored sessions, so that it may be written back.
	restored bool

	budget     *delivery.Budget
	ownsBudget bool
	limits     delivery.Limits
	// storeMeasured is true once the budget knows the size of the store.
	storeMeasured atomic.Bool
	backlogMemory backlogMemory
	sendMemory    *sendMemory
	connectMemory *semaphore.Weighted

	// mu guards sessions, sessionExcess, admitted and stopped.
	mu       sync.RWMutex
	sessions map[string]*session
	// sessionExcess is the sum of their excess.
	sessionExcess int64
	// admitted has each client ID's connections, oldest first.
	admitted map[string][]*connection
	stopped  bool
	// connections maps each *mqtt.Client to its *connection.
	connections sync.Map
	// lastNumber is the highest session number so far.
	lastNumber atomic.Uint64
	// routing is read-locked while a message is committed to queues, so that erasing a session can wait for it.
	routing sync.RWMutex
	// ending is held while the requests of [EndSession] are carried out.
	ending sync.Mutex
	// evicting keeps publishers that find the memory far over its limit from each evicting a subscriber.
	evicting  sync.Mutex
	postponed postponedQueue
	filters   filterIndex
	holders   holders
	wills     willTable
	// feed is nil without [Options.Bridge].
	feed *storage.Feed

	retained retainedIndex
	// retaining keeps a new subscription from queueing a retained message behind its replacement.
	retaining groupLock
	// topicLocks, chosen by hash, make the store and the index agree on a topic's last retained message.
	topicLocks [1024]sync.Mutex
	seed       maphash.Seed
	// copying lets one subscription at a time hold a large batch of retained messages.
	copying sync.Mutex

	// running ends at Stop, which then waits for the workers.
	running context.Context
	stop    context.CancelFunc
	workers sync.WaitGroup
}

func (*hook) ID() string { return "restante" }

func (*hook) Provides(event byte) bool {
	switch event {
	case mqtt.StoredClients, mqtt.OnConnectAuthenticate,
		mqtt.OnSessionEstablish, mqtt.OnSessionEstablished, mqtt.OnDisconnect, mqtt.OnClientExpired,
		mqtt.OnSubscribe, mqtt.OnSubscribed, mqtt.OnUnsubscribe, mqtt.OnUnsubscribed,
		mqtt.OnPublish, mqtt.OnQosPublish, mqtt.OnSelectSubscribers, mqtt.OnRetainMessage,
		mqtt.OnPacketRead, mqtt.OnPacketEncode, mqtt.OnPacketProcessed:
		return true
	default:
		return false
	}
}

// StoredClients returns none, since Attach has restored them. It is the event at which
// Serve has all of its hooks and listeners, and has not yet accepted a connection.
func (h *hook) StoredClients() ([]mochistorage.Client, error) {
	h.wrapListeners()
	h.arrangeHooks()
	if err := h.refuseOtherStorage(); err != nil {
		return nil, err
	}
	h.publishDueWills()
	h.every(checkInterval, h.publishDueWills)
	if h.feed != nil {
		h.feed.Start(h.routeFeed)
	}
	return nil, nil
}

// Init starts the periodic jobs.
func (h *hook) Init(any) error {
	h.every(checkInterval, h.checkConnections)
	h.every(checkInterval, h.expireRetained)
	h.every(retryInterval, h.retryPostponed)
	h.every(endingInterval, h.warnOnce(endingWarning, h.endSessions))
	h.every(repairInterval, h.warnOnce("cannot check the stored sessions; will keep trying", h.pacedRepair()))
	h.workers.Go(h.removeLeftoversRegularly)
	return nil
}

// every starts a worker that runs a job at each interval, until Stop.
func (h *hook) every(interval time.Duration, job func()) {
	h.spawn(func() { async.Every(h.running, interval, func(time.Time) { job() }) })
}

// spawn starts a worker, unless Stop has begun.
func (h *hook) spawn(work func()) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if !h.stopped {
		h.workers.Go(work)
	}
}

// warnOnce returns a job that logs only the first of consecutive failures.
func (h *hook) warnOnce(warning string, job func(context.Context) error) func() {
	failing := false
	return func() {
		err := job(h.running)
		if err != nil && !failing && h.running.Err() == nil {
			h.Log.Warn(warning, "error", err)
		}
		failing = err != nil
	}
}

// Stop also ends the clients that came by none of the server's listeners.
func (h *hook) Stop() error {
	h.mu.Lock()
	h.stopped = true
	h.mu.Unlock()
	h.stop()
	for c := range h.allConnections {
		if c.established.Load() {
			c.client.Stop(nil)
			h.OnDisconnect(c.client, nil, !persistent(c.client))
		}
	}
	h.workers.Wait()
	if h.feed != nil {
		h.closeFeed()
	}
	if err := h.storePostponed(); err != nil {
		h.Log.Error("stopping with wills or inline messages that could not be stored", "error", err)
	}
	if h.restored {
		h.finalRepair()
	}
	h.retained.close()
	if h.ownsBudget {
		h.budget.Close()
	}
	return nil
}

// apply commits a batch, unless it is empty.
func (h *hook) apply(batch *storage.Batch) error {
	if batch.Len() == 0 {
		return nil
	}
	_, err := h.store.Apply(h.ctx, batch)
	return err
}
