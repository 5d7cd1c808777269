package mysql

import (
	"context"
	sqldriver "database/sql/driver"
	"errors"
	"io"
	"strconv"

	"github.com/go-sql-driver/mysql"

	"github.com/restante-mq/restante/database/internal/engine"
)

// smallPacket is the limit of a connection that only asks what the server is.
const smallPacket = 16 << 10

// dial connects with the server's packet limit. The driver asks for that before any setting of ours
// applies, and gets no row under sql_select_limit = 0. Then we ask on a connection of its own.
func (c *connector) dial(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if !errors.Is(err, io.EOF) {
		return conn, err
	}
	if conn, err = c.dialWithLimit(ctx, smallPacket); err != nil {
		return nil, err
	}
	var limit int
	err = withSender(ctx, conn, func(sender engine.Sender) error {
		s, err := c.servers.ask(ctx, sender)
		if err == nil {
			limit, err = strconv.Atoi(s[packetSetting])
		}
		return err
	})
	if err := errors.Join(err, conn.Close()); err != nil {
		return nil, err
	}
	return c.dialWithLimit(ctx, limit-1)
}

func (c *connector) dialWithLimit(ctx context.Context, limit int) (sqldriver.Conn, error) {
	config := c.config.Clone()
	config.MaxAllowedPacket = limit
	plain, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	return plain.Connect(ctx)
}
