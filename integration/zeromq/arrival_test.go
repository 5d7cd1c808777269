//go:build unix

package zeromq

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/internal/dialects"
	"github.com/restante-mq/restante/integration/testserver"
	"github.com/restante-mq/restante/storage"
)

const optionFile = `<?xml version="1.0" encoding="utf-8" ?>
<options>
	<option path="/Data">
		<connectionSettings>
			<connectionSetting connectionSetting.name="QueueServer" driver="SQLite"
			                   value="DataSource=broker.db;PRAGMA:journal_mode=WAL;" />
		</connectionSettings>
	</option>
	<option path="/Messaging/ZeroMQ">
		<servers port="32100,32101,32102" />
	</option>
</options>
`

// delivered is a DELIVER as the client saw it.
type delivered struct {
	ID, Topic, Identity, Tags, Timestamp, Compression string
	Data                                              []byte
}

func TestAZongsoftUsersSettingsAndRowsReachAClient(t *testing.T) {
	python := testserver.Python(t, "zmq", "python3-zmq")
	collect, err := filepath.Abs("scenarios/collect.py")
	require.NoError(t, err)
	z, large := newTable(t, dialects.SQLite, ""), strings.Repeat("t", storage.DefaultMaxBody+1)
	z.exec("PRAGMA journal_mode = WAL")
	z.insert(
		row{id: "a", topic: "Shop:orders", timestamp: morning.Add(time.Second + 100), tags: "hot,green", data: envelope("Brotli", "\x00\xff", noExpiry)},
		row{id: "b", topic: "Shop:orders"},
		row{id: "c", data: envelope("", large, noExpiry)},
		row{id: "d", topic: "orders.*"},
	)
	t.Chdir(filepath.Dir(z.file))
	t.Setenv("ZONGSOFT_MESSAGING_STORAGE_IDENTIFIER", identity)
	broker := testserver.NewRestante(t, program)
	broker.Config = "broker.option"
	require.NoError(t, os.WriteFile(broker.Config, []byte("\ufeff"+strings.ReplaceAll(optionFile, "\n", "\r\n")), 0o600))

	require.NoError(t, broker.Command("copy-zongsoft").Run())
	address := broker.Serve("--zeromq", "127.0.0.1:0")
	receive := func(count string) map[string][]delivered {
		client := exec.CommandContext(t.Context(), python, "-B", collect, address, count)
		client.Stderr = t.Output()
		output, err := client.Output()
		require.NoError(t, err)
		byTopic := map[string][]delivered{}
		for line := range bytes.Lines(output) {
			var d delivered
			require.NoError(t, json.Unmarshal(line, &d))
			d.Data = bytes.Replace(d.Data, []byte(large), []byte("large"), 1)
			byTopic[d.Topic] = append(byTopic[d.Topic], d)
		}
		return byTopic
	}
	const ticks = "639238249840000000" // of morning
	require.Equal(t, map[string][]delivered{
		"Shop:orders": {
			{"b", "Shop:orders", "till", "", ticks, "", []byte("b")},
			{"a", "Shop:orders", "till", "hot,green", "639238249850000001", "Brotli", []byte("\x00\xff")},
		},
		"":         {{"c", "", "till", "", ticks, "", []byte("large")}},
		"orders.*": {{"d", "orders.*", "till", "", ticks, "", []byte("d")}},
	}, receive("4"))

	// Beside the running broker, a second copy brings only the new row.
	store := openStore(t, z.dsn)
	require.Eventually(t, func() bool {
		queues, err := store.Stats(t.Context())
		return err == nil && !slices.ContainsFunc(queues, func(q storage.QueueStats) bool { return q.Bytes > 0 })
	}, time.Minute, 10*time.Millisecond)
	z.insert(row{id: "e", topic: "Shop:orders", timestamp: morning.Add(time.Hour)})
	require.NoError(t, broker.Command("copy-zongsoft").Run())
	require.Equal(t, "e", receive("1")["Shop:orders"][0].ID)
}
