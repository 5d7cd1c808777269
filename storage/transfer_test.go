package storage_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

const (
	exportHeader = `{"restante_export":{"version":1}}` + "\n"
	exportEnd    = `{"end":{}}` + "\n"
	handWritten  = exportHeader + `{"queue":{"name":"q","backoff":"5s","subscriptions":["t.>"]}}
{"message":{"id":"a","body":"é","headers_base64":{"h":"/w=="},"deliveries":[{"queue":"r"},{"queue":"q"}]}}
{"message":{"deliveries":[{"queue":"q","state":"delayed","due":"2200-01-01T02:00:00+02:00"}]}}
{"remembered":{"id":"b","digest":"000102030405060708090a0b0c0d0e0f","until":"2200-01-01T00:00:00Z"}}
{"record":{"collection":"c","id":"a","timestamp":[-1,2]}}
` + exportEnd
)

// shelf is a memory store that reads and writes exports as strings.
type shelf struct {
	*storage.Store
	t *testing.T
}

func newShelf(t *testing.T) shelf {
	t.Helper()
	store, err := storage.Open(t.Context(), memory.Open, "", storage.Options{Identity: storage.Identity{Name: "test"}, MaxBody: 100, DisableSweeper: true})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return shelf{store, t}
}

func (s shelf) load(text string) (storage.Transfer, error) {
	return s.Import(s.t.Context(), strings.NewReader(text), storage.TransferOptions{})
}

func (s shelf) dump() string {
	var out strings.Builder
	_, err := s.Export(s.t.Context(), &out, storage.TransferOptions{})
	require.NoError(s.t, err)
	return out.String()
}

func afterHeader(export string) string { return export[strings.IndexByte(export, '\n'):] }

func numberedExport(messages int) string {
	var text strings.Builder
	for i := range messages {
		fmt.Fprintf(&text, `{"message":{"body":"%d","deliveries":[{"queue":"q"}]}}`+"\n", i)
	}
	return exportHeader + text.String()
}

func TestImportReadsAHandWrittenFileHoweverItWasSaved(t *testing.T) {
	for _, text := range []string{
		handWritten, "\ufeff" + handWritten, strings.ReplaceAll(handWritten, "\n", "\r\n"),
		"\n" + strings.ReplaceAll(handWritten, "\n", " \n\n"), strings.TrimSpace(handWritten),
	} {
		s := newShelf(t)
		done, err := s.load(text)
		require.NoError(t, err)
		require.Equal(t, storage.Transfer{Queues: 1, Messages: 2, Deliveries: 3, Remembered: 1, Records: 1}, done)
		receipt, err := s.SendTo(t.Context(), []string{"q", "r"}, storage.Message{ID: "a", Body: []byte("é")})
		require.NoError(t, err)
		require.True(t, receipt.Duplicate)
	}
}

func TestImportNamesABadLine(t *testing.T) {
	message := func(fields string) string { return `{"message":{` + fields + `,"deliveries":[{"queue":"q"}]}}` }
	delivery := func(fields string) string { return `{"message":{"deliveries":[{"queue":"q",` + fields + `}]}}` }
	for _, c := range []struct{ line, want string }{
		{`nonsense`, "invalid character"},
		{`{"message":{"id":"a`, "cut short"},
		{`{}`, "exactly one"},
		{`{"queue":{"name":"q"},"end":{}}`, "exactly one"},
		{`{"queue":{"name":"q"}} {}`, "more after"},
		{strings.TrimSpace(exportHeader), "another export"},
		{`{"end":{"messages":1}}`, "closing line counts"},
		{`{"queue":{"name":""}}`, "queue name is empty"},
		{`{"queue":{"name":"q","max_attempts":-2}}`, "attempt limit"},
		{`{"queue":{"name":"q","subscriptions":[">.a"]}}`, ">.a"},
		{`{"queue":{"name":"q","subscriptions":["a"],"selectors":{"a":"b ="}}}`, "selector is wrong at character 4"},
		{`{"queue":{"name":"q","subscriptions":["a"],"selectors":{"b":"c"}}}`, "not one of its patterns"},
		{`{"message":{"body":"x"}}`, "no queue"},
		{message(`"bdy":"x"`), `unknown field "bdy"`},
		{message(`"Body":"x"`), `unknown field "Body"`},
		{message(`"body":"x","b\u006fdy":"y"`), `"body" is given twice`},
		{message(`"headers":{"h":"1","h":"2"}`), `"h" is given twice`},
		{message(`"body":"\ud83d"`), "surrogate"},
		{message(`"headers":{"\ude00\ud83d":""}`), "surrogate"},
		{message(`"timestamp":[]`), "[seconds, nanoseconds]"},
		{message(`"timestamp":[1,2,3]`), "[seconds, nanoseconds]"},
		{message(`"timestamp":[1,null]`), "[seconds, nanoseconds]"},
		{message(`"timestamp":[1,1000000000]`), "[seconds, nanoseconds]"},
		{message(`"body_base64":[1]`), "JSON string"},
		{`{"more":{}}`, "must follow"},
		{`{"end":{},"continued":true}`, "can be continued"},
		{message(`"body":1`), `"message.body" cannot be a JSON number`},
		{message("\"body\":\"\xff\""), "not UTF-8"},
		{message(`"body":"x","body_base64":"eA=="`), "both body and body_base64"},
		{message(`"body_base64":"*"`), "base64"},
		{message(`"headers":{"h":""},"headers_base64":{"h":""}`), "both headers"},
		{message(`"body":"` + strings.Repeat("x", 101) + `"`), "101 body bytes"},
		{message(`"id":"\u0000"`), "NUL"},
		{message(`"priority":10`), "priority 10"},
		{message(`"digest":"00"`), "32 hexadecimal"},
		{delivery(`"state":"leased"`), `"leased" is not`},
		{delivery(`"state":"delayed"`), "needs a due time"},
		{delivery(`"due":"2200-01-01T00:00:00Z"`), "cannot have a due time"},
		{delivery(`"state":"dead","expires":"2200-01-01T00:00:00Z"`), "cannot expire"},
		{delivery(`"expires":"1970-01-01T00:00:00Z"`), "year 1970"},
		{delivery(`"expires":"2099-03-04 10:00:00"`), `"2099-03-04 10:00:00": without a zone`},
		{delivery(`"expires":"03/04/2099"`), "either order"},
		{delivery(`"expires":4076294400`), "a number alone"},
		{`{"queue":{"name":"q","backoff":"1mo"}}`, `"1mo": months and years vary`},
		{delivery(`"attempts":-1`), "attempts"},
		{delivery(`"note":"` + strings.Repeat("x", storage.MaxNote+1) + `"`), "note bytes"},
		{delivery(`"attempts":0},{"queue":"q"`), "two deliveries"},
		{`{"remembered":{"id":"a"}}`, "needs digest and until"},
		{`{"record":{"id":"a"}}`, "collection name is empty"},
		{`{"record":{"collection":"restante.imports"}}`, "store's own"},
		{strings.Repeat("x", 33<<20), "more than"},
	} {
		_, err := newShelf(t).load(exportHeader + "\n" + c.line + "\n" + exportEnd)
		require.ErrorIs(t, err, storage.ErrInvalid, c.want)
		require.ErrorContains(t, err, "line 3: ")
		require.ErrorContains(t, err, c.want)
	}
}

func TestImportReadsTimesAndDurationsInTheirUsualSpellings(t *testing.T) {
	s := newShelf(t)
	_, err := s.load(exportHeader + `{"queue":{"name":"q","max_backoff":"1w"}}
{"message":{"timestamp":"Fri, 17 May 2030 09:30:00 GMT","deliveries":[{"queue":"q","expires":"2099-03-04 10:00:00+01:00"}]}}
` + exportEnd)
	require.NoError(t, err)
	for _, want := range []string{`"max_backoff":"168h0m0s"`, `"timestamp":"2030-05-17T09:30:00Z"`, `"expires":"2099-03-04T09:00:00Z"`} {
		require.Contains(t, s.dump(), want)
	}
}

func TestImportRefusesWhatIsNotOneExportThatItKnows(t *testing.T) {
	for text, want := range map[string]string{
		"":                         "empty",
		exportEnd:                  "an export begins with",
		handWritten + exportHeader: "more after the closing line",
		`{"restante_export":{"version":3,"new":true}}`: "format 3",
	} {
		_, err := newShelf(t).load(text)
		require.ErrorIs(t, err, storage.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
}

func TestImportNoticesEveryTruncation(t *testing.T) {
	s := newShelf(t)
	for end := range len(handWritten) - 1 {
		_, err := s.load(handWritten[:end])
		require.ErrorIs(t, err, storage.ErrInvalid, "after %d bytes", end)
	}
}

func TestImportDoesNotBlameTheTextForAFailedRead(t *testing.T) {
	failure := errors.New("the disk failed")
	_, err := newShelf(t).Import(t.Context(), io.MultiReader(strings.NewReader(exportHeader+`{"mess`), iotest.ErrReader(failure)), storage.TransferOptions{})
	require.ErrorIs(t, err, failure)
	require.NotErrorIs(t, err, storage.ErrInvalid)
}

func TestImportTreatsARepeatedIDAsAResend(t *testing.T) {
	const line = `{"message":{"id":"a","body":"x","deliveries":[{"queue":"q"}]}}` + "\n"
	done, err := newShelf(t).load(exportHeader + line + line + exportEnd)
	require.NoError(t, err)
	require.Equal(t, 1, done.Present)
	_, err = newShelf(t).load(exportHeader + line + strings.Replace(line, "x", "y", 1) + exportEnd)
	require.ErrorIs(t, err, storage.ErrConflict)
	require.ErrorContains(t, err, "lines 3 to 3")
}

func TestImportResumesOnlyOnTheSameLines(t *testing.T) {
	named := func(messages int) string { return headed(`"id":"e"`, numberedExport(messages)) }
	s, text := newShelf(t), named(1500)
	done, err := s.load(text + "bad\n")
	require.ErrorIs(t, err, storage.ErrInvalid)
	require.Equal(t, 1000, done.Messages)

	for _, other := range []string{strings.Replace(text, `"7"`, `"seven"`, 1), named(5)} {
		_, err = s.load(other + exportEnd)
		require.ErrorIs(t, err, storage.ErrCannotResume)
	}
	done, err = s.load(strings.ReplaceAll(text, "\n", "\r\n\n") + exportEnd)
	require.NoError(t, err)
	require.Equal(t, 1000, done.Resumed)
	require.Contains(t, s.dump(), `"messages":1500`)

	_, err = s.load(named(1501) + exportEnd)
	require.ErrorIs(t, err, storage.ErrCannotResume)
	require.ErrorContains(t, err, "done already")
	done, err = s.Import(t.Context(), strings.NewReader(named(5)+exportEnd), storage.TransferOptions{Restart: true})
	require.NoError(t, err)
	require.Zero(t, done.Resumed)
}

// headed gives an export's header more fields.
func headed(fields, export string) string {
	return `{"restante_export":{"version":1,` + fields + `}}` + afterHeader(export)
}

func TestImportsWithoutAnIDResumeEachByItself(t *testing.T) {
	s, first := newShelf(t), numberedExport(2500)
	texts := []string{first, strings.Replace(first, `"7"`, `"seven"`, 1)}
	for _, text := range texts {
		_, err := s.load(text)
		require.ErrorIs(t, err, storage.ErrInvalid)
	}
	for _, text := range texts {
		done, err := s.load(text + exportEnd)
		require.NoError(t, err)
		require.Equal(t, 2000, done.Resumed)
	}
	require.Contains(t, s.dump(), `"messages":5000`)
}

func TestImportRefusesANewExportOfAnUnfinishedPartition(t *testing.T) {
	s := newShelf(t)
	_, err := s.load(headed(`"id":"1","partition":"p"`, numberedExport(1500)))
	require.ErrorIs(t, err, storage.ErrInvalid)
	second := headed(`"id":"2","partition":"p"`, handWritten)
	_, err = s.load(second)
	require.ErrorIs(t, err, storage.ErrCannotResume)
	_, err = s.load(headed(`"id":"3","partition":"another"`, handWritten))
	require.NoError(t, err)

	_, err = s.Import(t.Context(), strings.NewReader(second), storage.TransferOptions{Restart: true})
	require.NoError(t, err)
	_, err = s.load(headed(`"id":"4","partition":"p"`, handWritten))
	require.NoError(t, err, "the restart has replaced the unfinished import")
}

func TestImportIsDoneAlreadyForADay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newShelf(t)
		for _, again := range []bool{false, true, false} {
			done, err := s.load(numberedExport(1500) + exportEnd)
			require.NoError(t, err)
			require.Equal(t, again, done.AlreadyDone)
			time.Sleep(13 * time.Hour)
		}
		require.Contains(t, s.dump(), `"messages":3000`)
	})
}

func TestImportKeepsAMessageThatItsOwnFileRemembersFirst(t *testing.T) {
	const id = `"id":"m","digest":"000102030405060708090a0b0c0d0e0f"`
	s, text := newShelf(t), exportHeader+`{"remembered":{`+id+`,"until":"2200-01-01T00:00:00Z"}}`+afterHeader(numberedExport(1500))
	_, err := s.load(text)
	require.ErrorIs(t, err, storage.ErrInvalid)
	_, err = s.load(text + `{"message":{` + id + `,"deliveries":[{"queue":"q"}]}}` + "\n" + exportEnd)
	require.NoError(t, err)
	require.Contains(t, s.dump(), `"messages":1501`)
}

func TestImportFindsDuplicatesInAnyOrder(t *testing.T) {
	s := newShelf(t)
	var forwards, backwards strings.Builder
	for i := range 2500 {
		const line = `{"message":{"id":"%d","deliveries":[{"queue":"q"}]}}` + "\n"
		fmt.Fprintf(&forwards, line, i)
		fmt.Fprintf(&backwards, line, 2499-i)
	}
	_, err := s.load(exportHeader + forwards.String() + exportEnd)
	require.NoError(t, err)
	done, err := s.load(exportHeader + backwards.String() + exportEnd)
	require.NoError(t, err)
	require.Equal(t, 2500, done.Present)
}

func TestImportReadsEscapes(t *testing.T) {
	s := newShelf(t)
	_, err := s.load(exportHeader + `{ "record" : { "collection" : "c", "\u0069d" : "\ud83d\ude00\\ud83d\"\ufffd" } }` + "\n" + exportEnd)
	require.NoError(t, err)
	_, err = s.GetOne(t.Context(), "c", "😀\\ud83d\"\ufffd")
	require.NoError(t, err)
}

func TestLongListsGoOnInFurtherLines(t *testing.T) {
	var text strings.Builder
	text.WriteString(exportHeader + `{"queue":{"name":"q"},"continued":true}` + "\n")
	for i := range 1001 {
		fmt.Fprintf(&text, `{"more":{"subscriptions":["%d"]},"continued":%t}`+"\n", i, i < 1000)
	}
	text.WriteString(`{"message":{"deliveries":[]},"continued":true}` + "\n")
	reason := strings.Repeat("x", 4000)
	for i := range 9000 {
		fmt.Fprintf(&text, `{"more":{"deliveries":[{"queue":"%d","state":"dead","reason":"%s"}]},"continued":%t}`+"\n", i, reason, i < 8999)
	}
	from := newShelf(t)
	_, err := from.load(text.String() + exportEnd)
	require.NoError(t, err)
	exported := from.dump()
	require.Equal(t, 1+8, strings.Count(exported, `{"more":`))
	done, err := newShelf(t).load(exported)
	require.NoError(t, err)
	require.Equal(t, storage.Transfer{Queues: 9001, Messages: 1, Deliveries: 9000, Expected: 9000}, done)
}

func TestImportRefusesALongBadListBeforeGatheringIt(t *testing.T) {
	const continued = `{"message":{"deliveries":[{"queue":"q"}]},"continued":true}` + "\n"
	for _, c := range []struct{ lines, want string }{
		{`{"message":{"deliveries":[` + strings.Repeat("{},", 1<<20) + `{}]}}`, "1000 items"},
		{`{"message":{"tags":[` + strings.Repeat(`"",`, 1<<20) + `""]}}`, "65537 items"},
		{continued + strings.Repeat(`{"more":{"deliveries":[`+strings.Repeat("{},", 999)+`{}]},"continued":true}`+"\n", 1000), "empty or repeated"},
		{continued + exportEnd, `must be "more"`},
	} {
		s := newShelf(t)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := s.load(exportHeader + c.lines)
		runtime.ReadMemStats(&after)
		require.ErrorIs(t, err, storage.ErrInvalid)
		require.ErrorContains(t, err, c.want)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(50<<20))
	}
}

func TestCopyResumesThoughMessagesHaveExpiredSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		from, to := newShelf(t), newShelf(t)
		_, err := from.Send(t.Context(), "brief", storage.Message{TTL: time.Minute})
		require.NoError(t, err)
		_, err = from.load(numberedExport(1500) + exportEnd)
		require.NoError(t, err)
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		_, err = from.CopyTo(ctx, to.Store, storage.TransferOptions{Progress: func(storage.Transfer) { interrupt() }})
		require.ErrorIs(t, err, context.Canceled)

		time.Sleep(time.Hour)
		done, err := from.CopyTo(t.Context(), to.Store, storage.TransferOptions{})
		require.NoError(t, err)
		require.Equal(t, 1000, done.Resumed)
		require.Equal(t, afterHeader(from.dump()), afterHeader(to.dump()))
	})
}

func TestExportFailsIfABrokerStartsMeanwhile(t *testing.T) {
	s := newShelf(t)
	var lock *storage.Lock
	var out strings.Builder
	_, err := s.Export(t.Context(), &out, storage.TransferOptions{Progress: func(storage.Transfer) {
		if lock == nil {
			var err error
			lock, err = s.Lock(t.Context(), storage.LockOptions{})
			require.NoError(t, err)
		}
	}})
	require.ErrorIs(t, err, storage.ErrInUse)
	require.NotContains(t, out.String(), `"end"`)
}

func FuzzImport(f *testing.F) {
	f.Add(handWritten)
	f.Add(exportHeader + `{"message":{"priority":9,"tags":["t"],"deliveries":[{"queue":"q","state":"dead","attempts":2,"reason_base64":"/w=="}]}}` + "\n" + exportEnd)
	f.Fuzz(func(t *testing.T, text string) {
		synctest.Test(t, func(t *testing.T) { // whose clock stands still
			first, second := newShelf(t), newShelf(t)
			if _, err := first.load(text); err != nil {
				require.True(t, errors.Is(err, storage.ErrInvalid) || errors.Is(err, storage.ErrConflict), err)
				return
			}
			exported := first.dump()
			_, err := second.load(exported)
			require.NoError(t, err)
			require.Equal(t, afterHeader(exported), afterHeader(second.dump()))
		})
	})
}
