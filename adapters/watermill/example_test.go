package watermill_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"

	wmstore "github.com/restante-mq/restante/adapters/watermill"
	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/database/sqlite"
	"github.com/restante-mq/restante/storage"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// openShop returns a new database with the application's table, and a store in it.
func openShop(ctx context.Context) (db *sql.DB, store *storage.Store, remove func()) {
	folder, err := os.MkdirTemp("", "restante")
	check(err)
	file := filepath.Join(folder, "shop.db")
	store, err = storage.Open(ctx, sqlite.Open, file, storage.Options{})
	check(err)
	db, err = sql.Open("sqlite", "file:"+file+"?_pragma=synchronous(FULL)&_pragma=busy_timeout(5000)&_txlock=immediate")
	check(err)
	_, err = db.ExecContext(ctx, "CREATE TABLE orders (item TEXT)")
	check(err)
	return db, store, func() { check(errors.Join(store.Close(), db.Close(), os.RemoveAll(folder))) }
}

// A router handles a message that was published before it started.
func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	_, store, remove := openShop(ctx)
	defer remove()

	publisher, err := wmstore.NewPublisher(store, wmstore.PublisherOptions{})
	check(err)
	subscriber, err := wmstore.NewSubscriber(store, wmstore.SubscriberOptions{ConsumerGroup: "billing"})
	check(err)
	defer subscriber.Close()

	check(subscriber.SubscribeInitialize("orders")) // from here on, the group misses nothing
	check(publisher.Publish("orders", message.NewMessage(watermill.NewUUID(), []byte("tea"))))

	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	check(err)
	router.AddConsumerHandler("bill", "orders", subscriber, func(m *message.Message) error {
		fmt.Println("billing for", string(m.Payload))
		stop()
		return nil
	})
	check(router.Run(ctx))
	// Output: billing for tea
}

func placeOrder(ctx context.Context, db *sql.DB, store *storage.Store, item string) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback()

	if _, err := tx.ExecContext(ctx, "INSERT INTO orders (item) VALUES (?)", item); err != nil {
		return err
	}
	publisher, err := wmstore.NewOutboxPublisher(store.Outbox(database.Tx(tx)), wmstore.PublisherOptions{})
	if err != nil {
		return err
	}
	if err := publisher.Publish("orders", message.NewMessageWithContext(ctx, watermill.NewUUID(), []byte(item))); err != nil {
		return err
	}
	return tx.Commit()
}

// The order and its message commit together.
func ExampleNewOutboxPublisher() {
	ctx := context.Background()
	db, store, remove := openShop(ctx)
	defer remove()
	subscriber, err := wmstore.NewSubscriber(store, wmstore.SubscriberOptions{})
	check(err)
	defer subscriber.Close()
	messages, err := subscriber.Subscribe(ctx, "orders")
	check(err)

	check(placeOrder(ctx, db, store, "tea"))
	m := <-messages
	fmt.Println(string(m.Payload))
	m.Ack()
	// Output: tea
}
