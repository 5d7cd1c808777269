package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/listeners"
	"github.com/mochi-mqtt/server/v2/packets"
)

const topic = "readings"

// rates are in messages a second.
type rates struct{ acknowledged, delivered float64 }

func measure(ctx context.Context, h hook, s settings) (_ rates, err error) {
	folder, err := os.MkdirTemp("", "restante-mqtt-")
	if err != nil {
		return rates{}, err
	}
	defer os.RemoveAll(folder)
	// mochi's hooks store each $SYS update, even one that comes after they have closed.
	server := mqtt.New(&mqtt.Options{Logger: slog.New(slog.DiscardHandler), SysTopicResendInterval: 3600})
	if err := server.AddHook(new(auth.AllowHook), nil); err != nil {
		return rates{}, err
	}
	stop, err := h.attach(ctx, server, filepath.Join(folder, "store"))
	defer func() { err = errors.Join(err, stop()) }()
	if err != nil {
		return rates{}, err
	}
	listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	if err := server.AddListener(listener); err != nil {
		return rates{}, err
	}
	if err := server.Serve(); err != nil {
		return rates{}, err
	}
	r, err := load(ctx, listener.Address(), s)
	// Close can deadlock with a client that is leaving.
	for deadline := time.Now().Add(time.Minute); server.Info.Clone().ClientsConnected > 0 && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	return r, err
}

// load has each publisher wait for one PUBACK before it sends the next message.
func load(ctx context.Context, address string, s settings) (rates, error) {
	var clients sync.WaitGroup
	defer clients.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	var acknowledged, delivered atomic.Int64
	subscriber, err := connect(ctx, address, "subscriber", false)
	if err == nil {
		err = subscriber.subscribe()
	}
	publishers := make([]*client, s.publishers)
	for i := 0; i < len(publishers) && err == nil; i++ {
		publishers[i], err = connect(ctx, address, fmt.Sprint("publisher-", i), true)
	}
	if err != nil {
		return rates{}, err
	}
	clients.Go(func() { cancel(subscriber.receive(&delivered)) })
	for _, publisher := range publishers {
		clients.Go(func() { cancel(publisher.publish(s.size, &acknowledged)) })
	}
	pause := func(d time.Duration) {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	pause(s.duration / 3)
	acknowledged.Store(0)
	delivered.Store(0)
	began := time.Now()
	pause(s.duration)
	elapsed := time.Since(began).Seconds()
	return rates{float64(acknowledged.Load()) / elapsed, float64(delivered.Load()) / elapsed}, context.Cause(ctx)
}

// client speaks MQTT 3.1.1 with little work, since it shares the cores with the server.
type client struct {
	conn net.Conn
	in   *bufio.Reader
	out  bytes.Buffer
}

// connect returns a client that closes when ctx ends.
func connect(ctx context.Context, address, id string, clean bool) (*client, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() {
		_ = conn.(*net.TCPConn).SetLinger(0) // so that the server does not work through what it has not read
		conn.Close()
	})
	c := &client{conn: conn, in: bufio.NewReaderSize(conn, 64<<10)}
	pk := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Connect}, ProtocolVersion: 4,
		Connect: packets.ConnectParams{ProtocolName: []byte("MQTT"), ClientIdentifier: id, Clean: clean, Keepalive: 3600},
	}
	return c, c.ask(pk.ConnectEncode, packets.Connack)
}

func (c *client) subscribe() error {
	pk := packets.Packet{
		FixedHeader: packets.FixedHeader{Type: packets.Subscribe, Qos: 1}, PacketID: 1, Filters: packets.Subscriptions{{Filter: topic, Qos: 1}},
	}
	return c.ask(pk.SubscribeEncode, packets.Suback)
}

func (c *client) publish(size int, acknowledged *atomic.Int64) error {
	pk := packets.Packet{FixedHeader: packets.FixedHeader{Type: packets.Publish, Qos: 1}, PacketID: 1, TopicName: topic, Payload: make([]byte, size)}
	_, _ = rand.Read(pk.Payload) // it never fails
	for {
		if err := c.ask(pk.PublishEncode, packets.Puback); err != nil {
			return err
		}
		acknowledged.Add(1)
	}
}

func (c *client) receive(delivered *atomic.Int64) error {
	for {
		rest, err := c.read(packets.Publish)
		if err != nil {
			return err
		}
		var pk packets.Packet
		pk.FixedHeader.Qos = 1
		if err := pk.PublishDecode(rest); err != nil {
			return err
		}
		delivered.Add(1)
		pk.FixedHeader = packets.FixedHeader{Type: packets.Puback}
		if err := c.write(pk.PubackEncode); err != nil {
			return err
		}
	}
}

func (c *client) ask(encode func(*bytes.Buffer) error, answer byte) error {
	if err := c.write(encode); err != nil {
		return err
	}
	_, err := c.read(answer)
	return err
}

func (c *client) write(encode func(*bytes.Buffer) error) error {
	if err := encode(&c.out); err != nil {
		return err
	}
	_, err := c.out.WriteTo(c.conn)
	return err
}

// read returns what follows a packet's fixed header.
func (c *client) read(kind byte) ([]byte, error) {
	first, err := c.in.ReadByte()
	if err != nil {
		return nil, err
	}
	if first>>4 != kind {
		return nil, fmt.Errorf("got a %s instead of a %s", packets.PacketNames[first>>4], packets.PacketNames[kind])
	}
	size, _, err := packets.DecodeLength(c.in)
	if err != nil {
		return nil, err
	}
	rest := make([]byte, size)
	_, err = io.ReadFull(c.in, rest)
	return rest, err
}
