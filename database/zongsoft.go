package database

import (
	"context"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// ZongsoftTable reads Messaging_Message, in which Zongsoft's QueueServer keeps its messages. It is for the restante command.
type ZongsoftTable struct{ db *database }

// OpenZongsoft connects to the table's database, and creates nothing. The schema may be empty.
func (d *Dialect) OpenZongsoft(ctx context.Context, dsn, schema string) (*ZongsoftTable, error) {
	db, err := d.connect(ctx, driver.Config{DSN: dsn, Schema: schema, ReadOnly: true})
	if err != nil {
		return nil, err
	}
	return &ZongsoftTable{db}, nil
}

// String says where the table is, without a password.
func (t *ZongsoftTable) String() string { return t.db.pool.String() }

// Namespaces returns the first of the namespaces that have rows.
func (t *ZongsoftTable) Namespaces(ctx context.Context, limit int) ([]mappings.ZongsoftNamespace, error) {
	list := mappings.ListZongsoftNamespaces{Limit: limit}
	err := t.db.readUnchecked(ctx, &list)
	return list.Rows, err
}

// List calls each for a namespace's rows, oldest first. A query is open meanwhile, so each should be quick.
func (t *ZongsoftTable) List(ctx context.Context, namespace string, each func(mappings.ZongsoftHead)) error {
	return t.db.once(ctx, engine.ForReading, t.db.render(nil, &mappings.ListZongsoftRows{Namespace: namespace, Each: each}))
}

// Read returns those of the rows that exist, in any order.
func (t *ZongsoftTable) Read(ctx context.Context, namespace string, ids []string) ([]mappings.ZongsoftRow, error) {
	read := mappings.ReadZongsoftRows{Namespace: namespace, IDs: ids}
	err := t.db.readUnchecked(ctx, &read)
	return read.Rows, err
}

// Close closes the connections.
func (t *ZongsoftTable) Close() error { return t.db.pool.Close() }
