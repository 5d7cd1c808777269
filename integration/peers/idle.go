package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restante-mq/restante/internal/async"
	"github.com/restante-mq/restante/storage"
)

// measureIdle reads from Linux the CPU time that serve and the server take, beside queues that hold a message each.
func (b *bench) measureIdle(ctx context.Context, s site) error {
	queues := b.pile / 100
	return b.withCommand(ctx, func(program string) error {
		return s.withStore(ctx, func(store *storage.Store, dsn string) error {
			if err := errors.Join(occupyQueues(ctx, store, queues), store.Close()); err != nil {
				return err
			}
			own, total, err := b.serveIdly(ctx, program, s.storeFlags(dsn))
			if err != nil {
				return err
			}
			b.print("\n## An idle serve on %s\n\nBeside %s queues that hold a message, for %v. It has MQTT, STOMP and the dashboard, ", s.title, number(float64(queues)), b.minute)
			b.print("and a client that waits on a queue, a wildcard and a topic.\n")
			percent := func(seconds float64) float64 { return 100 * seconds / b.minute.Seconds() }
			b.printTable(0, [][]string{
				{"serve, % of a core", "With the server", "Target", "Met"},
				append([]string{fmt.Sprintf("%.2f", percent(own)), fmt.Sprintf("%.2f", percent(total))}, atMost(percent(total), 2, "%")...),
			})
			return nil
		})
	})
}

func occupyQueues(ctx context.Context, store *storage.Store, queues int) error {
	for first := 0; first < queues; first += 1000 {
		var batch storage.Batch
		for i := first; i < min(first+1000, queues); i++ {
			batch.Send("occupied."+strconv.Itoa(i), storage.Message{Body: []byte("waiting")})
		}
		if _, err := store.Apply(ctx, &batch); err != nil {
			return err
		}
	}
	return nil
}

// serveIdly returns the seconds of CPU that serve takes in a minute, and all of this process's descendants.
func (b *bench) serveIdly(ctx context.Context, program string, storeFlags []string) (own, total float64, err error) {
	temp, err := os.MkdirTemp("", "restante-peers-")
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(temp)) }()
	serve := exec.CommandContext(ctx, program, append([]string{"serve", "--mqtt=0", "--stomp=0", "--http=0", "--temp-dir", temp}, storeFlags...)...)
	serve.Stderr = b.stderr
	urls, err := serve.StdoutPipe()
	if err == nil {
		err = serve.Start()
	}
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, serve.Process.Signal(os.Interrupt), serve.Wait()) }()
	client, err := waitOnStomp(urls)
	if err != nil {
		return 0, 0, err
	}
	defer client.Close()

	async.Sleep(ctx, b.minute/6) // for the work of starting
	ownBefore, totalBefore, err := cpuSeconds(serve.Process.Pid)
	if err != nil {
		return 0, 0, err
	}
	async.Sleep(ctx, b.minute)
	own, total, err = cpuSeconds(serve.Process.Pid)
	return own - ownBefore, total - totalBefore, errors.Join(err, ctx.Err())
}

// waitOnStomp connects to the STOMP address that serve prints, and returns once it has subscribed.
func waitOnStomp(urls io.Reader) (net.Conn, error) {
	var address string
	for lines, found := bufio.NewScanner(urls), false; !found; {
		if !lines.Scan() {
			return nil, errors.New("serve did not listen for STOMP")
		}
		address, found = strings.CutPrefix(lines.Text(), "stomp://")
	}
	conn, err := net.DialTimeout("tcp", address, time.Minute)
	if err != nil {
		return nil, err
	}
	frames := []string{"CONNECT\naccept-version:1.2\nhost:peers"}
	for i, destination := range []string{"/queue/empty", "/queue/empty.>", "/topic/quiet"} {
		frames = append(frames, fmt.Sprintf("SUBSCRIBE\nid:%d\nreceipt:%[1]d\ndestination:%s", i, destination))
	}
	answers := bufio.NewReader(conn)
	for _, frame := range frames {
		var answer string
		if _, err = io.WriteString(conn, frame+"\n\n\x00"); err == nil {
			answer, err = answers.ReadString(0)
		}
		if err == nil && strings.HasPrefix(strings.TrimSpace(answer), "ERROR") {
			err = fmt.Errorf("serve answers %q", answer)
		}
		if err != nil {
			return nil, errors.Join(err, conn.Close())
		}
	}
	return conn, nil
}

// cpuSeconds returns what one process has taken so far, and all of this one's descendants, with those of theirs that have ended.
func cpuSeconds(pid int) (own, total float64, _ error) {
	processes, err := procfs.AllProcs()
	children := map[int][]procfs.ProcStat{}
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil { // otherwise it has ended
			children[stat.PPID] = append(children[stat.PPID], stat)
		}
	}
	for left := children[os.Getpid()]; len(left) > 0; left = append(left[1:], children[left[0].PID]...) {
		const ticksPerSecond = 100
		total += left[0].CPUTime() + float64(left[0].CUTime+left[0].CSTime)/ticksPerSecond
		if left[0].PID == pid {
			own = left[0].CPUTime()
		}
	}
	return own, total, err
}
