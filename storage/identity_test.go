package storage_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/driver"
	"github.com/restante-mq/restante/storage/memory"
)

func TestTheIdentityComesFromTheFirstSourceThatIsNotBlank(t *testing.T) {
	host, err := os.Hostname()
	require.NoError(t, err)
	for _, c := range []struct {
		given, own, zongsoft string
		want                 storage.Identity
	}{
		{"given", "own", "theirs", storage.Identity{Name: "given"}},
		{"", " own\n", "theirs", storage.Identity{Name: "own", Source: storage.FromEnvironment}},
		{"", " ", " theirs ", storage.Identity{Name: "theirs", Source: storage.FromZongsoft}},
		{"", "", "", storage.Identity{Name: host, Source: storage.FromHostName}},
	} {
		t.Setenv(string(storage.FromEnvironment), c.own)
		t.Setenv(string(storage.FromZongsoft), c.zongsoft)
		got, err := storage.Identity{Name: c.given}.Resolve()
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
}

func onHost(name string) storage.Options {
	return storage.Options{Identity: storage.Identity{Name: name, Source: storage.FromHostName}}
}

func TestAHostNameIdentityIsWarnedOfMessagesStrandedUnderItsBroker(t *testing.T) {
	engine := memory.New()
	newRig(t, engine, onHost("idle-host"))
	newRig(t, engine, storage.Options{Broker: "OtherBroker"}).send("a")
	old := newRig(t, engine, onHost("old-host"))
	old.send("a")
	require.Empty(t, old.log.String())
	require.Empty(t, newRig(t, engine, onHost("old-host")).log.String())
	require.Empty(t, newRig(t, engine, storage.Options{}).log.String(), "an identity given outright is meant")

	warning := newRig(t, engine, onHost("new-host")).log.String()
	require.Contains(t, warning, "stranded=QueueServer:old-host")
	require.Contains(t, warning, "restante partitions adopt")
}

type serverDriver struct{ driver.Driver }

func (serverDriver) OnServer() bool { return true }

func TestAHostNameIdentityIsWarnedOnAServer(t *testing.T) {
	onServer := func(d driver.Driver) driver.Driver { return serverDriver{d} }
	require.Contains(t, newWrappedRig(t, memory.New(), onHost("host"), onServer).log.String(), storage.FromEnvironment)
	require.Empty(t, newWrappedRig(t, memory.New(), storage.Options{}, onServer).log.String())
}
