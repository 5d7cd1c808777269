package dashboard

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/faultdriver"
	"github.com/restante-mq/restante/integration/fixture"
	"github.com/restante-mq/restante/integration/teststore"
	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

func TestEachEstimateIsMarkedAndAPurgeUsesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := &visit{T: t, engine: memory.New()}
		v.store = teststore.OpenWith(t, faultdriver.Underestimating(v.engine.Open), "", storage.Options{Identity: storage.Identity{Name: "here"}})
		v.bury("q", "", numbered(6)...)
		v.send("q", make([]storage.Message, 40)...)
		v.send("q", storage.Message{Delay: time.Hour})
		require.NoError(t, v.store.Subscribe(t.Context(), "q", "news"))
		for range 14 {
			require.NoError(t, fixture.ErrorOf(v.store.Set(t.Context(), "c", storage.Message{})))
		}
		require.NoError(t, fixture.ErrorOf(v.open("former").SendMany(t.Context(), "q", numbered(8))))
		var err error
		v.handler, err = New(t.Context(), v.store, Options{Logger: fixture.Logger(t)})
		require.NoError(t, err)
		time.Sleep(3 * sampleInterval)

		for link, figures := range map[string][]string{
			"./":            {"<dd>~20<", "<td>~20<", ">~3</a>", "<td>1<", ">~7 records", "<b>~7<", "pending <b>~21<", "dead <b>~3<", "at work on ~4 messages"},
			"queue?queue=q": {"Ready</dt><dd>~20<", "Delayed</dt><dd>1<", ">~3<", "Size</dt><dd>~"},
			"subscriptions": {"<td>~20<", ">~3</a>"},
			"records":       {"<td>~7<"},
			"partitions":    {`Ready">~20<`, `Dead">~3<`, ">~7</a>"},
		} {
			page := strings.ReplaceAll(v.get(link), `<abbr title="An estimate">~</abbr>`, "~")
			for _, figure := range figures {
				require.Contains(t, page, figure, link)
			}
		}
		require.Contains(t, v.press(v.get("confirm?do=purge&queue=q"), "Purge 41 pending messages"), "Deleted: 41 messages")
	})
}
