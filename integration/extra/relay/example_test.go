package relay_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	client "github.com/nats-io/nats.go"

	"github.com/restante-mq/restante/adapters/relay"
	"github.com/restante-mq/restante/adapters/relay/nats"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func forwardOrders(ctx context.Context, store *storage.Store, url string) error {
	target, err := nats.New(url) // or rabbitmq.New, kafka.New, mqtt.New
	if err != nil {
		return err
	}
	return relay.Run(ctx, store, "orders", target, relay.Options{}) // until ctx ends
}

func migrateOrders(ctx context.Context, store *storage.Store, url string) (relay.Ingested, error) {
	source, err := nats.NewSource(url)
	if err != nil {
		return relay.Ingested{}, err
	}
	return relay.Ingest(ctx, store, "orders", source, relay.IngestOptions{UntilEmpty: true})
}

// A stream's messages move into a queue.
func Example_ingest() {
	ctx := context.Background()
	url, _, shutDown := startJetStream("orders.new")
	defer shutDown()
	conn, err := client.Connect(url)
	check(err)
	defer conn.Close()
	_, err = conn.Request("orders.new", []byte("tea"), time.Minute)
	check(err)
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	counts, err := migrateOrders(ctx, store, url+"/orders.*")
	check(err)
	got, err := store.Receive(ctx, "orders")
	check(err)
	fmt.Println(counts.Stored, got[0].Topic, string(got[0].Body))
	// Output: 1 orders.new tea
}

// A stored message reaches a JetStream stream under its own ID.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	url, arrivals, shutDown := startJetStream("orders.new")
	defer shutDown()
	store, err := storage.Open(ctx, memory.Open, "", storage.Options{})
	check(err)
	defer store.Close()

	_, err = store.Send(ctx, "orders", storage.Message{ID: "order-1", Body: []byte("tea")})
	check(err)
	stopped := make(chan error)
	go func() { stopped <- forwardOrders(ctx, store, url+"/orders.new") }()

	m, err := arrivals.NextMsg(time.Minute)
	check(err)
	fmt.Println(m.Header.Get(relay.IDHeader), string(m.Data))
	stop()
	check(<-stopped)
	// Output: order-1 tea
}

// startJetStream runs a server with one stream, and subscribes to that.
func startJetStream(subject string) (url string, arrivals *client.Subscription, shutDown func()) {
	folder, err := os.MkdirTemp("", "restante")
	check(err)
	s, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: folder, NoSigs: true})
	check(err)
	s.Start()
	s.ReadyForConnections(time.Minute)
	conn, err := client.Connect(s.ClientURL())
	check(err)
	js, err := conn.JetStream()
	check(err)
	_, err = js.AddStream(&client.StreamConfig{Name: "ORDERS", Subjects: []string{subject}})
	check(err)
	arrivals, err = js.SubscribeSync(subject)
	check(err)
	return s.ClientURL(), arrivals, func() {
		conn.Close()
		s.Shutdown()
		check(os.RemoveAll(folder))
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
