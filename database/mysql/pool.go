package mysql

import (
	"cmp"
	"context"
	"database/sql"
	sqldriver "database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/restante-mq/restante/database/internal/engine"
	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/storage/driver"
)

// The errors by which a server refuses a SET.
const (
	unknownVariable = 1193
	wrongValue      = 1231
)

func hasNumber(err error, number uint16) bool {
	failure, answered := errors.AsType[*mysql.MySQLError](err)
	return answered && failure.Number == number
}

// pool is the store's own pool or a user's, with what it knows of its servers.
type pool struct {
	*engine.SQLPool
	servers *servers
	// first has the scripts for the server that a user's pool led to when the store opened.
	first *statement.Renderer
}

func (p *pool) Traits() engine.Traits { return p.servers.Traits() }

// borrowPool wraps a user's pool.
func borrowPool(ctx context.Context, db *sql.DB) (engine.Pool, error) {
	lent, err := engine.BorrowPool(db)
	if err != nil {
		return nil, err
	}
	all, err := newServers()
	if err != nil {
		return nil, err
	}
	p := &pool{SQLPool: lent, servers: all}
	p.Adapt(all.plain)
	p.first, err = p.rendererFor(ctx, engine.OneByOne{Querier: db})
	if err != nil {
		return nil, engine.Unreachable(ctx, err, classify)
	}
	return p, nil
}

// rendererFor returns the scripts for a connection's server.
func (p *pool) rendererFor(ctx context.Context, conn engine.Sender) (*statement.Renderer, error) {
	s, err := p.servers.ask(ctx, conn)
	if err != nil {
		return nil, err
	}
	return p.servers.add(s)
}

// recompile is for a connection of a user's pool that has led to another kind of server than the last one.
func (p *pool) recompile(ctx context.Context, conn engine.Sender, refusal error) (*statement.Renderer, error) {
	if !hasNumber(refusal, unknownVariable) && !hasNumber(refusal, wrongValue) {
		return nil, refusal
	}
	before := p.Traits()
	renderer, err := p.rendererFor(ctx, conn)
	if err == nil && p.Traits() != before { // what is about to be sent was rendered for the old traits
		err = fmt.Errorf("the server has changed: %w", sqldriver.ErrBadConn)
	}
	return renderer, err
}

func (p *pool) Start(renderer *statement.Renderer) {
	p.Recompile = p.recompile
	p.SQLPool.Start(cmp.Or(p.first, renderer))
}

func (p *pool) Acquire(ctx context.Context, purpose engine.Purpose) (engine.Conn, error) {
	conn, err := p.SQLPool.Acquire(ctx, purpose)
	if err != nil {
		return nil, err
	}
	return checked{conn}, nil
}

// checked turns error 1231 into errReadOnly. Our scripts provoke it on a read-only server, and it means that only in them.
type checked struct{ engine.Conn }

func (c checked) Send(ctx context.Context, statements []statement.Statement) error {
	err := c.Conn.Send(ctx, statements)
	if hasNumber(err, wrongValue) {
		return errReadOnly
	}
	return err
}

// sendPipeline joins statements into one query.
func sendPipeline(ctx context.Context, conn *sql.Conn, statements []statement.Statement) error {
	var text strings.Builder
	length, count := len(statements), 0
	for _, s := range statements {
		length, count = length+len(s.SQL), count+len(s.Args)
	}
	text.Grow(length)
	args := make([]any, 0, count)
	for i, s := range statements {
		if i > 0 {
			text.WriteByte(';')
		}
		text.WriteString(s.SQL)
		args = append(args, s.Args...)
	}
	return engine.SendScript(ctx, conn, statements, text.String(), args...)
}

func connect(ctx context.Context, dsn string) (engine.Pool, error) {
	configs, err := readDSN(dsn)
	if err != nil {
		return nil, err
	}
	all, err := newServers()
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, config := range configs {
		addresses = append(addresses, config.Addr)
	}
	location := strings.Join(addresses, ",") + "/" + configs[0].DBName
	var source sqldriver.Connector
	if len(configs) == 1 {
		source, err = newConnector(configs[0], all, func(server) error { return nil })
	} else {
		source, err = follow(ctx, configs, all)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", location, engine.Unreachable(ctx, err, classify))
	}
	p := &pool{SQLPool: engine.OwnPool(source, location), servers: all}
	p.Pool.SetConnMaxIdleTime(20 * time.Second)
	p.Pipeline = sendPipeline
	// When Galera aborts a transaction between two statements of one query, it may report nothing and
	// run the rest, so that the commit succeeds with nothing to commit.
	p.StartsPipeline = func(mappings.Command) bool { return !all.Traits().Galera }
	if err := p.Pool.PingContext(ctx); refusesSetting(err) {
		return nil, errors.Join(engine.BadDSN(err), p.Close())
	} else if err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", location, engine.Unreachable(ctx, err, classify)), p.Close())
	}
	return p, nil
}

// connector makes connections to one host, each set up for the server that it turns out to reach.
type connector struct {
	sqldriver.Connector
	config  *mysql.Config
	servers *servers
	// admit may refuse the server that a new connection has reached.
	admit func(server) error
}

func newConnector(config *mysql.Config, all *servers, admit func(server) error) (*connector, error) {
	plain, err := mysql.NewConnector(config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", driver.ErrInvalid, err)
	}
	return &connector{Connector: plain, config: config, servers: all, admit: admit}, nil
}

func (c *connector) Connect(ctx context.Context) (sqldriver.Conn, error) {
	conn, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.prepare(ctx, conn); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

func (c *connector) prepare(ctx context.Context, conn sqldriver.Conn) error {
	return withSender(ctx, conn, func(sender engine.Sender) error {
		s, err := c.servers.ask(ctx, sender)
		if err == nil {
			err = c.admit(s)
		}
		if err != nil {
			return err
		}
		renderer, err := c.servers.add(s)
		if err != nil {
			return err
		}
		return sender.Send(ctx, renderer.Render(nil, &mappings.PrepareSession{}))
	})
}

// withSender runs commands on a connection that no pool has yet, through a pool that cannot close it.
func withSender(ctx context.Context, conn sqldriver.Conn, use func(engine.Sender) error) error {
	querier, ok := conn.(queryingConn)
	if !ok {
		return errors.New("the driver's connection takes no queries")
	}
	db := sql.OpenDB(unclosed{querier})
	defer db.Close()
	only, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer only.Close()
	return use(engine.OneByOne{Querier: only})
}

type queryingConn interface {
	sqldriver.Conn
	sqldriver.QueryerContext
	sqldriver.ExecerContext
}

// unclosed is a connection that is its own connector.
type unclosed struct{ queryingConn }

func (u unclosed) Connect(context.Context) (sqldriver.Conn, error) { return u, nil }
func (unclosed) Driver() sqldriver.Driver                          { return mysql.MySQLDriver{} }
func (unclosed) Close() error                                      { return nil }
