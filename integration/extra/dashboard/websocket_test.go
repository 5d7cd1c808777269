//go:build unix

package dashboard

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"

	"github.com/restante-mq/restante/integration/testserver"
)

// socketPage shows the broker's first answer, or that it was refused.
const socketPage = `<!doctype html><link rel=icon href="data:,"><body><script>
const show = text => document.body.innerHTML = "<p>" + text
const socket = new WebSocket("ws://%s", %q)
socket.binaryType = "arraybuffer"
socket.onopen = () => socket.send(%s)
socket.onmessage = ({data}) => show(typeof data == "string" ? data.split("\n")[0] : new Uint8Array(data).join())
socket.onerror = () => show("refused")
</script>`

func TestABrowserOpensAWebSocketOnlyFromAnAllowedOrigin(t *testing.T) {
	b := launchBrowser(t)
	restante := testserver.BuildRestante(t)
	for _, c := range []struct{ flag, subprotocol, greeting, answer string }{
		{"--stomp-ws=0", "v12.stomp", `"CONNECT\naccept-version:1.2\n\n\0"`, "CONNECTED"},
		{"--mqtt-ws=0", "mqtt", `Uint8Array.of(16, 12, 0, 4, 77, 81, 84, 84, 4, 2, 0, 0, 0, 0)`, "32,2,0,0"},
	} {
		site := httptest.NewUnstartedServer(nil)
		t.Cleanup(site.Close)
		origin := func(host string) string {
			return "http://" + strings.Replace(site.Listener.Addr().String(), "127.0.0.1", host, 1)
		}
		broker := testserver.NewRestante(t, restante.Program).Serve(c.flag, "--ws-origin="+origin("listed.page.test"))
		site.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, socketPage, broker, c.subprotocol, c.greeting)
		})
		site.Start()
		for host, want := range map[string]string{"127.0.0.1": c.answer, "listed.page.test": c.answer, "other.page.test": "refused"} {
			run(b, chromedp.Navigate(origin(host)))
			run(b, chromedp.WaitVisible(chromedp.CSS("p")))
			assert.Equal(t, want, b.text(), "%s from %s", c.flag, host)
		}
	}
}
