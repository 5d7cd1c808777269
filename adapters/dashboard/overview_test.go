package dashboard

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
)

// namesIn returns the texts of the links in a table's first column.
func namesIn(page string) (names []string) {
	for _, found := range regexp.MustCompile(`<td class="name"><a [^>]*>([^<]*)<`).FindAllStringSubmatch(page, -1) {
		names = append(names, found[1])
	}
	return names
}

func TestDeadLettersComeBeforeMereAge(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		for n := range 199 {
			v.send(fmt.Sprint("old-", n), storage.Message{})
		}
		time.Sleep(overdueAge)
		v.bury("with-dead", "", storage.Message{})
		require.Equal(v, "with-dead", namesIn(v.get("./"))[0])
	})
}

func TestColumnsSortBothWaysAcrossPages(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		for n := range 60 {
			v.send(fmt.Sprintf("q%02d", n), make([]storage.Message, 1+n*7%60)...)
		}
		v.send("other", make([]storage.Message, 100)...)
		most := v.follow(v.get("./?filter=q"), "Ready<")
		require.Equal(v, []string{"q17", "q34"}, namesIn(most)[:2])
		require.Regexp(v, `aria-sort="descending"><a [^>]*>Ready`, most)
		rest := v.follow(most, "Next")
		require.Equal(v, []string{"q43", "q00"}, namesIn(rest)[8:])
		require.Equal(v, namesIn(most), namesIn(v.follow(rest, "Previous")))
		require.Equal(v, []string{"q00", "q43"}, namesIn(v.follow(rest, "Ready<"))[:2])
		require.Equal(v, []string{"q59", "q58"}, namesIn(v.follow(v.follow(rest, "Queue<"), "Queue<"))[:2])
	})
}

func TestNamesThatDifferInSpacesLookDifferent(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		names := map[string]string{
			"a b": "a b", "a  b": "a␣␣b", " a b": "␣a b", "a b ": "a b␣", " ": "␣", "  ": "␣␣",
			"␣": `\u2423`, "a\u00a0b": `a\u00a0b`, "a \u200bb": `a \u200bb`, "\u3164": `\u3164`,
		}
		for name, shown := range names {
			v.send(name, storage.Message{ID: name})
			queue := v.follow(v.get("./"), shown+"<")
			require.Contains(v, queue, "<h1>"+shown+"</h1>")
			require.Contains(v, v.follow(queue, shown+"<"), "<h1>"+shown+"</h1>")
		}
	})
}

func TestWhatIsUnknownGetsAPage(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		v.send("q", storage.Message{})
		for link, want := range map[string]string{
			"queue?queue=typo": "There is no queue named “typo”", "keys?queue=typo": "no queue", "confirm?do=purge&queue=typo": "no queue",
			"nowhere": "There is no such page", "queue/q": "There is no such page", "message?queue=q&id=x": "has no message",
			"collection?collection=c": "has no records", "record?collection=c&id=x": "has no record with",
		} {
			w := v.request(http.MethodGet, link)
			require.Equal(v, http.StatusNotFound, w.Code, link)
			require.Regexp(v, `(?s)Find a message by ID.*`+want+`.*Back to the queues`, w.Body.String())
		}
		require.Equal(v, http.StatusRequestURITooLong, v.request(http.MethodGet, "./?filter="+strings.Repeat("x", 1<<20)).Code)
	})
}

func TestStrandedMessagesAreAnnouncedOnEveryPage(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		const announcement = "Nobody is at work on 3 messages"
		_, err := v.open("former").SendMany(v.Context(), "q", numbered(3))
		require.NoError(v, err)
		v.send("q", storage.Message{ID: "new"})
		for _, link := range []string{"./", "queue?queue=q", "message?queue=q&id=new", "subscriptions", "records", "partitions", "confirm?do=purge&queue=q", "nowhere"} {
			require.Contains(v, v.request(http.MethodGet, link).Body.String(), announcement, link)
		}
		_, err = v.store.Adopt(v.Context(), storage.Partition{Broker: v.store.Partition().Broker, Identity: "former"})
		require.NoError(v, err)
		require.NotContains(v, v.get("./"), "Nobody is at work")
	})
}

func TestASelectorIsShownAsTextBesideItsPattern(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		require.NoError(v, v.store.SubscribeWhere(v.Context(), "q", "news", "a <b"))
		v.send("q", storage.Message{})
		for _, link := range []string{"queue?queue=q", "subscriptions", "confirm?do=purge&queue=q"} {
			require.Contains(v, v.request(http.MethodGet, link).Body.String(), "<code>news</code> where <code>a &lt;b</code>", link)
		}
	})
}

func TestAPartitionWithAnIdleConsumerIsNotStranded(t *testing.T) {
	simulate(t, Options{}, func(v *visit) {
		other := v.open("other")
		_, err := other.Send(v.Context(), "q", storage.Message{Delay: time.Hour})
		require.NoError(v, err)
		go func() { _, _ = other.Receive(v.Context(), "q", storage.Wait(10*time.Minute)) }()
		time.Sleep(time.Minute)
		require.NotRegexp(v, "Nobody is at work|adopt", v.get("partitions"))
		time.Sleep(10 * time.Minute)
		require.Regexp(v, "(?s)Nobody is at work.*adopt", v.get("partitions"))
	})
}
