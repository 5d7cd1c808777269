package mochi_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"path/filepath"

	"github.com/eclipse/paho.golang/paho"
	mqtt "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/hooks/auth"
	"github.com/mochi-mqtt/server/v2/listeners"

	"github.com/restante-mq/restante/adapters/mochi"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage"
)

// withBroker runs a broker on a SQLite file for as long as use takes.
func withBroker(ctx context.Context, file string, use func(address string)) error {
	store, err := storage.Open(ctx, sqlite.Open, file, storage.Options{})
	if err != nil {
		return err
	}
	defer store.Close()

	server := mqtt.New(&mqtt.Options{Logger: slog.Default()})
	defer server.Close()
	if err := server.AddHook(new(auth.AllowHook), nil); err != nil { // or your own, for logins
		return err
	}
	if err := mochi.Attach(ctx, server, store, mochi.Options{Bridge: true}); err != nil {
		return err
	}

	listener := listeners.NewTCP(listeners.Config{ID: "tcp", Address: "127.0.0.1:0"})
	if err := server.AddListener(listener); err != nil {
		return err
	}
	if err := server.Serve(); err != nil {
		return err
	}
	use(listener.Address())
	return nil
}

// A message for an offline client outlasts the broker that accepted it.
func Example() {
	folder, err := os.MkdirTemp("", "restante")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(folder)

	ctx := context.Background()
	check := func(_ any, err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	received := make(chan *paho.Publish, 1)
	connect := func(address, id string) *paho.Client {
		conn, err := net.Dial("tcp", address)
		check(conn, err)
		client := paho.NewClient(paho.ClientConfig{Conn: conn})
		client.AddOnPublishReceived(func(r paho.PublishReceived) (bool, error) {
			received <- r.Packet
			return true, nil
		})
		check(client.Connect(ctx, &paho.Connect{ClientID: id, Properties: &paho.ConnectProperties{SessionExpiryInterval: new(uint32(3600))}}))
		return client
	}
	before := func(address string) {
		kitchen := connect(address, "kitchen")
		check(kitchen.Subscribe(ctx, &paho.Subscribe{Subscriptions: []paho.SubscribeOptions{{Topic: "orders/#", QoS: 1}}}))
		_ = kitchen.Disconnect(&paho.Disconnect{})

		waiter := connect(address, "waiter")
		check(waiter.Publish(ctx, &paho.Publish{Topic: "orders/7", QoS: 1, Payload: []byte("one tea")}))
		_ = waiter.Disconnect(&paho.Disconnect{})
	}
	after := func(address string) {
		kitchen := connect(address, "kitchen")
		m := <-received
		fmt.Printf("%s: %s\n", m.Topic, m.Payload)
		_ = kitchen.Disconnect(&paho.Disconnect{})
	}
	for _, use := range []func(string){before, after} {
		if err := withBroker(ctx, filepath.Join(folder, "restante.db"), use); err != nil {
			fmt.Println(err)
		}
	}
	// Output: orders/7: one tea
}
