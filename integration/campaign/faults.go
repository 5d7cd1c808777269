package main

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/restante-mq/restante/integration/campaign/internal/worker"
	"github.com/restante-mq/restante/internal/faultproxy"
)

const (
	// longFault outlasts a lease, and may outlast the commit timeout.
	longFault = worker.CommitTimeout + worker.Lease/2
	// trapPatience is how long a trap waits for a commit.
	trapPatience = 2 * worker.Lease
)

// fault is one entry of the schedule.
type fault struct {
	kind
	victim *member
	// at is how far through its round's messages it strikes, in percent.
	at     int
	length time.Duration
}

// kind is a way to do harm.
type kind struct {
	name string
	// aimed says that it strikes one worker.
	aimed bool
	// inject returns once the fault is healed, and says whether it struck as meant.
	inject func(context.Context, fault) (bool, error)
}

// deck has the kinds of fault that the site allows. One listed twice comes twice as often.
func (c *campaign) deck() []kind {
	kill, pause := kind{"kill a worker", true, killWorker}, kind{"pause a worker", true, pauseWorker}
	deck := []kind{kill, kill, pause}
	if c.site.disk != nil {
		deck = append(deck, kind{"fill the disk", false, c.fillDisk})
	}
	if c.site.server == nil {
		return deck
	}
	return append(deck,
		kind{"kill the server", false, c.killServer},
		kind{"cut before a commit", true, c.atCommit((*faultproxy.Proxy).CutBefore, false)},
		kind{"cut after a commit", true, c.atCommit((*faultproxy.Proxy).CutAfter, false)},
		kind{"stall before a commit", true, c.atCommit((*faultproxy.Proxy).StallBefore, true)},
		kind{"stall after a commit", true, c.atCommit((*faultproxy.Proxy).StallAfter, true)},
		cutOff(),
	)
}

// schedule depends only on the seed and the deck. Each kind comes up before any
// comes again, and so does each victim.
func (c *campaign) schedule() []fault {
	random := rand.New(rand.NewPCG(c.seed, 0))
	nextKind, nextVictim := dealer(random, c.deck()), dealer(random, c.members)
	faults := make([]fault, c.faults)
	for i := range faults {
		f := fault{kind: nextKind(), at: 5 + random.IntN(45), length: time.Duration(random.Int64N(int64(longFault)))}
		if f.aimed {
			f.victim = nextVictim()
		}
		faults[i] = f
	}
	return faults
}

func dealer[T any](random *rand.Rand, cards []T) func() T {
	var order []int
	return func() T {
		if len(order) == 0 {
			order = random.Perm(len(cards))
		}
		card := cards[order[0]]
		order = order[1:]
		return card
	}
}

func killWorker(ctx context.Context, f fault) (bool, error) {
	f.victim.kill()
	sleep(ctx, f.length/4)
	return true, f.victim.start()
}

func pauseWorker(ctx context.Context, f fault) (bool, error) {
	if err := suspend(f.victim.process); err != nil {
		return false, err
	}
	sleep(ctx, max(f.length, worker.Lease*5/4))
	return true, resume(f.victim.process)
}

func cutOff() kind {
	return kind{"cut a worker off", true, func(ctx context.Context, f fault) (bool, error) {
		f.victim.proxy.Refuse()
		f.victim.proxy.CutAll()
		sleep(ctx, f.length/2)
		f.victim.proxy.Accept()
		return true, nil
	}}
}

// atCommit makes a fault of a proxy's trap. It misses a victim that commits nothing.
func (c *campaign) atCommit(
	arm func(*faultproxy.Proxy, faultproxy.Match) <-chan struct{}, stalls bool,
) func(context.Context, fault) (bool, error) {
	return func(ctx context.Context, f fault) (bool, error) {
		proxy := f.victim.proxy
		defer proxy.Resume()
		defer proxy.Disarm()
		select {
		case <-arm(proxy, c.engine.commit):
		case <-time.After(trapPatience):
			return false, nil
		}
		if stalls {
			sleep(ctx, f.length)
		}
		return true, nil
	}
}

func (c *campaign) killServer(context.Context, fault) (bool, error) { return true, c.site.crash() }

// fillDisk restarts a server afterwards, since it may have stopped or be waiting for room.
func (c *campaign) fillDisk(ctx context.Context, f fault) (bool, error) {
	if c.engine.trim != nil {
		c.engine.trim(ctx, c.site.dsn)
	}
	if err := c.site.disk.Fill(); err != nil {
		return false, err
	}
	sleep(ctx, max(f.length/2, worker.Lease/2))
	if err := c.site.disk.Free(); err != nil {
		return false, err
	}
	return true, c.site.crash()
}
