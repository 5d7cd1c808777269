package redis

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage/driver"
)

// stepSize is about how many deliveries, queues or records one script handles, if the work can go in steps.
const stepSize = 250

//go:embed lua
var files embed.FS

// script is a file of the folder lua, preceded by the files of lua/lib that it builds on.
type script struct {
	text, hash string
	// writes is true if it must wait for replicas, and a lost answer leaves its outcome unknown.
	writes bool
}

func newScript(text string) script { return script{text: text, hash: goredis.NewScript(text).Hash()} }

type scripts struct {
	inspect, create, upgrade, describe, lock, stats, recount, adopt, drop, swapDefaults, tryWrite script
	catalog, updateQueue, subscribe, removeQueues                                                 script
	apply, view, claim, repair, heads, browse, find, heldKeys, freeKeys, mark, changeLane, sweep  script
	readRecords, countRecords, collections, clearRecords                                          script
	scanDeliveries, exportMessages, countOrphans, exportIDs, exportRecords, lookUp, importChunk   script
}

func loadScripts() (*scripts, error) {
	var errs []error
	file := func(name string) string {
		text, err := files.ReadFile("lua/" + name + ".lua")
		errs = append(errs, err)
		return string(text)
	}
	join := func(name string, libraries ...string) (text string) {
		for _, library := range strings.Fields(strings.Join(libraries, " ")) {
			text += file("lib/" + library)
		}
		for part := range strings.FieldsSeq(name) {
			text += file(part)
		}
		return text
	}
	readAnyTime := func(name string, libraries ...string) script {
		return newScript(join("lib/fence", "prelude") + join(name, libraries...))
	}
	writeAfter := func(check, name string, libraries ...string) script {
		s := newScript(join("lib/before_write", "prelude", check, "info", "replicas") +
			"local function write()\n" + join(name, libraries...) + "end\n" + file("lib/after_write"))
		s.writes = true
		return s
	}
	const rows, all = "runs deliveries damage holders", "runs deliveries damage holders new_runs spans records"
	// Few scripts may run while the partition is part of an adoption.
	read := func(name string, libraries ...string) script {
		return readAnyTime(name, append([]string{"no_adoption"}, libraries...)...)
	}
	write := func(name string, libraries ...string) script {
		return writeAfter("fence", name, append([]string{"no_adoption"}, libraries...)...)
	}
	s := &scripts{
		inspect:        newScript(join("inspect", "prelude", "info", "replicas")),
		create:         newScript(join("create", "prelude")), // a write, but one that can be repeated
		upgrade:        readAnyTime("upgrade", all),          // likewise
		swapDefaults:   newScript(file("swap_defaults")),
		tryWrite:       writeAfter("any_partition", "try_write"),
		describe:       readAnyTime("describe", "records"),
		lock:           writeAfter("fence", "lock"),
		stats:          read("stats", rows),
		recount:        read("recount", rows),
		adopt:          writeAfter("fence", "adopt", all),
		drop:           write("drop"),
		catalog:        read("catalog", "info"),
		updateQueue:    write("update_queue"),
		subscribe:      write("subscribe"),
		removeQueues:   write("remove_queues", rows),
		apply:          write("apply view", all),
		view:           read("view", rows),
		claim:          write("claim", rows),
		repair:         write("repair", rows),
		heads:          read("heads", rows),
		browse:         read("browse", rows),
		find:           read("find", rows, "spans"),
		heldKeys:       read("held_keys", rows),
		freeKeys:       write("free_keys", rows),
		mark:           read("mark"),
		changeLane:     write("change_lane", rows),
		sweep:          write("sweep", rows, "records"),
		readRecords:    read("read_records", "records"),
		countRecords:   read("count_records", "records"),
		collections:    read("collections", "records"),
		clearRecords:   write("clear_records", "records"),
		scanDeliveries: read("scan_deliveries", "info"),
		exportMessages: read("export_messages", rows),
		countOrphans:   read("count_orphans", rows),
		exportIDs:      read("export_ids"),
		exportRecords:  read("export_records", "records"),
		lookUp:         read("look_up"),
		importChunk:    write("import", all),
	}
	return s, errors.Join(errs...)
}

// arguments are a script's, after the fence.
type arguments []any

func (a *arguments) add(values ...any) { *a = append(*a, values...) }

// run runs a script on the driver's own partition. A failure is in the reply.
func (d *redisDriver) run(ctx context.Context, s script, fence driver.Fence, args ...any) *reply {
	return d.runOn(ctx, d.keys, s, fence, args...)
}

// runOn rechecks the server and tries again if the script finds that the server has changed.
// It does likewise once it has finished an adoption that is in the way.
func (d *redisDriver) runOn(ctx context.Context, keys arguments, s script, fence driver.Fence, args ...any) *reply {
	for range maxTries {
		rechecks := d.server.rechecks.Load()
		answer := d.runOnce(ctx, keys, s, fence, args)
		if unfinished, met := errors.AsType[adoptingError](answer.err()); met && d.writable {
			if err := d.finishForAnother(ctx, unfinished.adoption); err != nil {
				return failedReply(err)
			}
			continue
		}
		if !d.writable || !needsRecheck(answer.err()) {
			return answer
		}
		if err := d.recheck(ctx, rechecks); err != nil {
			return failedReply(err)
		}
	}
	return failedReply(fmt.Errorf("%w: the server keeps changing", driver.ErrUnavailable))
}

func (d *redisDriver) runOnce(ctx context.Context, keys arguments, s script, fence driver.Fence, args arguments) *reply {
	if err := ctx.Err(); err != nil {
		return failedReply(err)
	}
	if s.writes {
		return d.write(ctx, keys, s, fence, args)
	}
	return d.evaluate(ctx, s, keys, append(arguments{int64(fence)}, args...), false)
}

// evaluate runs a script without waiting for replicas.
func (l *link) evaluate(ctx context.Context, s script, keys, args arguments, writes bool) *reply {
	answer, err := async.Await(ctx, func() (any, error) {
		answer, err := s.send(ctx, l.client(), keys, args)
		l.followFailover(ctx, err)
		return answer, err
	})
	if err != nil {
		return failedReply(explain(ctx, err, writes))
	}
	return newReply(answer)
}

// send calls the script by its hash, or by its text if the server does not have it.
func (s script) send(ctx context.Context, to processor, keys, args arguments) (any, error) {
	command := slices.Concat(arguments{"evalsha", s.hash, len(keys)}, keys, args)
	answer, err := sendOnce(ctx, to, command...)
	if goredis.HasErrorPrefix(err, "NOSCRIPT") {
		command[0], command[1] = "eval", s.text
		return sendOnce(ctx, to, command...)
	}
	return answer, err
}
