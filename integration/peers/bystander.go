package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
)

// hold is a kind of long transaction. It touches only a table of its own.
type hold struct {
	name, title string
	options     sql.TxOptions
	// statement is run once, and then the transaction idles.
	statement string
}

// snapshotHold is a report or a dump. Its first read takes the snapshot.
func snapshotHold() hold {
	return hold{
		name: "snapshot", title: "A snapshot",
		options:   sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true},
		statement: `SELECT COUNT(*) FROM messages`,
	}
}

func allHolds() []hold {
	return []hold{snapshotHold(), {
		name: "writer", title: "A writing transaction",
		statement: `INSERT INTO messages (id, queue, body) VALUES (1, 'other', '')`,
	}}
}

// bystander is another program on the store's database, whose long transaction may
// keep the server from reclaiming the rows deleted after it began.
type bystander struct {
	site site
	dsn  string
	db   *sql.DB
	tx   *sql.Tx
}

// begin does nothing while a transaction is open. A database can have only one in its life.
func (o *bystander) begin(ctx context.Context, h hold) (err error) {
	if o.db != nil {
		return nil
	}
	if o.db, err = o.site.sql.connect(ctx, o.dsn, 1); err != nil {
		return err
	}
	if _, err := o.db.ExecContext(ctx, o.site.sql.createTable); err != nil {
		return err
	}
	if o.tx, err = o.db.BeginTx(ctx, &h.options); err != nil {
		return err
	}
	_, err = o.tx.ExecContext(ctx, h.statement)
	return err
}

// end fails if the transaction had ended already, since the figures are then not what they claim.
func (o *bystander) end() (err error) {
	if o.tx != nil {
		if err = o.tx.Rollback(); err != nil {
			err = fmt.Errorf("the held transaction ended early: %w", err)
		}
	}
	if o.db != nil {
		err = errors.Join(err, o.db.Close())
	}
	o.db, o.tx = nil, nil
	return err
}
