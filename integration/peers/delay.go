package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"time"

	"golang.org/x/sync/errgroup"
)

// withDelay lends use a DSN that reaches the same server through a proxy, which adds
// the delay to each round trip. A delay of zero lends the DSN itself.
//
// The proxy holds back the server's bytes for the whole delay, and passes the client's
// on at once. Neither end can tell that from half each way, and it takes half the timers.
func withDelay(ctx context.Context, dsn string, delay time.Duration, use func(dsn string) error) error {
	if delay == 0 {
		return use(dsn)
	}
	u, err := url.Parse(dsn)
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := u.Host
	u.Host = listener.Addr().String()

	ctx, closeLinks := context.WithCancel(ctx)
	var proxy errgroup.Group
	proxy.Go(func() error {
		for {
			client, err := listener.Accept()
			if errors.Is(err, net.ErrClosed) {
				return nil
			} else if err != nil {
				return err
			}
			proxy.Go(func() error { return delayLink(ctx, client, server, delay) })
		}
	})
	err = errors.Join(use(u.String()), listener.Close())
	closeLinks()
	return errors.Join(err, proxy.Wait())
}

// chunk is bytes on their way to a client.
type chunk struct {
	bytes []byte
	due   time.Time
}

// delayLink serves one client. It returns only the proxy's own errors: either end learns of the other's by being cut off.
func delayLink(ctx context.Context, client net.Conn, address string, delay time.Duration) error {
	defer client.Close()
	timer, err := newAlarm()
	if err != nil {
		return err
	}
	defer timer.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return err
	}
	cut := func() {
		client.Close()
		server.Close()
	}
	defer context.AfterFunc(ctx, cut)()

	// Many chunks can be under way at once, so the delay does not limit the bandwidth.
	underWay := make(chan chunk, 1024)
	go func() {
		_, _ = io.Copy(server, client)
		cut()
	}()
	go func() {
		defer close(underWay)
		for buffer := make([]byte, 64<<10); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			underWay <- chunk{due: time.Now().Add(delay), bytes: bytes.Clone(buffer[:n])}
		}
	}()
	for c := range underWay {
		if err = errors.Join(err, timer.sleepUntil(c.due)); err != nil {
			cut()
		} else if _, broken := client.Write(c.bytes); broken != nil {
			cut()
		}
	}
	return err
}

// roundTripTo returns the median milliseconds of a ping to an idle server.
func roundTripTo(ctx context.Context, e engine, dsn string) (float64, error) {
	var ping func(context.Context) error
	if e.sql != nil {
		db, err := e.sql.connect(ctx, dsn, 1)
		if err != nil {
			return 0, err
		}
		defer db.Close()
		ping = db.PingContext
	} else {
		client, err := connectRedis(dsn, 1)
		if err != nil {
			return 0, err
		}
		defer client.Close()
		ping = func(ctx context.Context) error { return client.Ping(ctx).Err() }
	}
	pings := make([]time.Duration, 101)
	for i := range pings {
		started := time.Now()
		if err := ping(ctx); err != nil {
			return 0, err
		}
		pings[i] = time.Since(started)
	}
	return medianOf(pings, milliseconds), nil
}
