package stomp

import (
	"fmt"

	"github.com/restante-mq/restante/adapters/internal/stompframe"
	"github.com/restante-mq/restante/delivery"
)

const maxTransactions = 100

func (c *connection) begin(f *stompframe.Frame) error {
	name, err := f.Require("transaction")
	switch {
	case err != nil:
		return err
	case c.transactions[name] != nil:
		return fmt.Errorf("transaction %.80q has begun already", name)
	case len(c.transactions) == maxTransactions:
		return fmt.Errorf("a connection may have %d open transactions", maxTransactions)
	}
	c.transactions[name] = c.session.Begin()
	return nil
}

func (c *connection) commit(f *stompframe.Frame, receipt string) error {
	tx, err := c.takeTransaction(f)
	if err != nil {
		return err
	}
	return tx.CommitAsync(c.ctx, func(err error) { c.confirmOrEnd(receipt, err) })
}

func (c *connection) abort(f *stompframe.Frame) error {
	tx, err := c.takeTransaction(f)
	if err == nil {
		tx.Abort()
	}
	return err
}

func (c *connection) takeTransaction(f *stompframe.Frame) (*delivery.Tx, error) {
	name, err := f.Require("transaction")
	if err != nil {
		return nil, err
	}
	defer delete(c.transactions, name)
	return c.transactionOf(f)
}

// transactionOf returns nil if the frame names none.
func (c *connection) transactionOf(f *stompframe.Frame) (*delivery.Tx, error) {
	name, named := f.Find("transaction")
	tx := c.transactions[name]
	if named && tx == nil {
		return nil, fmt.Errorf("transaction %.80q is not open", name)
	}
	return tx, nil
}
