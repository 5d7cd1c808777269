//go:build unix

package dashboard

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/testserver"
)

// screenshotsVariable names a folder for a picture of each page.
const screenshotsVariable = "RESTANTE_TEST_SCREENSHOTS"

type browser struct {
	*testing.T
	ctx context.Context
}

// launchBrowser starts one that reaches only 127.0.0.1, which every name under page.test stands for.
func launchBrowser(t *testing.T) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testserver.Chromium(t)), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("host-resolver-rules", "MAP *.page.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return browser{t, ctx}
}

// openBrowser fails the test if a page loads anything from elsewhere, or the console has a complaint.
func openBrowser(t *testing.T, site string) browser {
	b := launchBrowser(t)
	var mu sync.Mutex
	var complaints []string
	require.NoError(t, chromedp.Listen(b.ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, site) && e.Request.URL != "data:," {
				complaints = append(complaints, "loaded "+e.Request.URL)
			}
		case *log.EventEntryAdded:
			complaints = append(complaints, e.Entry.Text)
		}
	}))
	t.Cleanup(func() {
		mu.Lock()
		defer mu.Unlock()
		assert.Empty(t, complaints)
	})
	return b
}

func run[T any](b browser, action chromedp.Action[T]) T {
	b.Helper()
	result, err := chromedp.Run(b.ctx, action)
	require.NoError(b, err)
	return result
}

// click follows the first link or button with that text.
func (b browser) click(text string) {
	b.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.Click(`(//a|//button)[normalize-space()="`+text+`"]`))
	require.NoError(b, err)
}

// submit types into the last field with that name, and presses Enter.
func (b browser) submit(field, text string) {
	b.Helper()
	_, err := chromedp.RunResponse(b.ctx, chromedp.SendKeys(`(//input[@name="`+field+`"])[last()]`, text+"\r"))
	require.NoError(b, err)
}

func (b browser) text() string {
	b.Helper()
	return run(b, chromedp.Evaluate[string](`document.body.innerText`))
}

// read returns the page's text, once it has seen that a phone needs no sideways scrolling.
func (b browser) read(name string) string {
	b.Helper()
	for _, screen := range []struct {
		name          string
		width, height int64
	}{{"phone", 360, 740}, {"desk", 1100, 640}} {
		run(b, chromedp.EmulateViewport(screen.width, screen.height))
		require.LessOrEqual(b, run(b, chromedp.Evaluate[int64](`document.documentElement.scrollWidth`)), screen.width, name)
		if folder := os.Getenv(screenshotsVariable); folder != "" {
			picture := run(b, chromedp.FullScreenshot(100))
			require.NoError(b, os.WriteFile(filepath.Join(folder, name+"-"+screen.name+".png"), picture, 0o600))
		}
	}
	return b.text()
}
