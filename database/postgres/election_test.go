package postgres

import (
	"io"
	"slices"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

func TestElection(t *testing.T) {
	const none = -1
	up := func(r role, started int64, timeline uint64) *host {
		return &host{config: &pgx.ConnConfig{}, server: server{role: r, started: started, system: "1", timeline: timeline}, reached: true}
	}
	busy := func(h *host) *host {
		h.err = io.EOF
		return h
	}
	down := func(h *host) *host {
		h.reached = false
		return busy(h)
	}
	rebuilt := up(writable, 2, 1)
	rebuilt.server.system = "2"
	for name, c := range map[string]struct {
		hosts         []*host
		current, want int
	}{
		"a silent primary is kept":                     {[]*host{down(up(writable, 1, 1)), up(standby, 2, 1)}, 0, 0},
		"a promotion ends it":                          {[]*host{up(writable, 1, 1), up(writable, 2, 2)}, 0, 1},
		"so does a standby that has seen one":          {[]*host{up(writable, 1, 1), up(standby, 2, 2)}, 0, none},
		"a promotion is remembered":                    {[]*host{up(writable, 1, 1), down(up(writable, 2, 2))}, none, none},
		"a demoted primary is not read":                {[]*host{up(standby, 1, 1), up(standby, 2, 1)}, 0, none},
		"a read-only primary is better than nothing":   {[]*host{up(standby, 1, 1), up(readOnly, 2, 1)}, none, 1},
		"another server takes over the disk":           {[]*host{busy(up(writable, 1, 1)), up(writable, 2, 1)}, 0, 1},
		"a dump is restored on another host":           {[]*host{down(up(writable, 1, 5)), rebuilt}, 0, 1},
		"a busy pooler is kept":                        {[]*host{busy(up(writable, 1, 1)), up(writable, 1, 1)}, 0, 0},
		"one that is down gives way to the other":      {[]*host{down(up(writable, 1, 1)), up(writable, 1, 1)}, 0, 1},
		"the other is kept when the first comes again": {[]*host{up(writable, 1, 1), up(writable, 1, 1)}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			var current *host
			if c.current != none {
				current = c.hosts[c.current]
			}
			e := election{hosts: c.hosts, hadPrimary: true}
			require.Equal(t, c.want, slices.Index(c.hosts, e.choose(current)))
		})
	}
}

func TestEachHostKeepsItsOwnWaysToConnect(t *testing.T) {
	for _, dsn := range []string{
		"postgres://user:secret@a,b:5433,[::1]:5434,a/mail?sslmode=prefer",
		"host=a,b,::1 port=5432,5433,5434 password=secret dbname=mail sslmode=prefer",
	} {
		config, _, err := readDSN(dsn)
		require.NoError(t, err)
		require.Equal(t, "a:5432,b:5433,[::1]:5434/mail", location(config))
		for _, host := range splitHosts(config) {
			require.NotNil(t, host.TLSConfig)
			require.Nil(t, host.Fallbacks[0].TLSConfig)
			for _, way := range host.Fallbacks {
				require.Equal(t, host.Host, way.Host)
			}
		}
	}
}
