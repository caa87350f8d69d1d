package webui

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/baton/baton"
	"github.com/baton/baton/internal/testkit/testserver"
)

// tab is the page in headless Chromium.
type tab struct {
	*site
	ctx context.Context
}

func (s *site) browse() *tab {
	opts := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testserver.Find(s.t, "chromium", "chromium-browser", "google-chrome")),
		chromedp.UserDataDir(testserver.TempDir(s.t, false)),
		chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.DisableGPU,
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	)
	ctx, quit := chromedp.NewExecAllocator(context.Background(), opts...)
	s.t.Cleanup(quit)
	ctx, closeTab := chromedp.NewContext(ctx)
	s.t.Cleanup(closeTab)
	s.ok(chromedp.Do(ctx, chromedp.Navigate(s.url)))
	return &tab{s, ctx}
}

func (b *tab) eval(expression string) string {
	b.t.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.ok(err)
	return text
}

// shows waits until the visible text of an element matches a JavaScript pattern.
func (b *tab) shows(selector, pattern string) {
	b.t.Helper()
	element := fmt.Sprintf("document.querySelector(%q)", selector)
	_, err := chromedp.Run(b.ctx, chromedp.Poll[bool](
		fmt.Sprintf("%s.checkVisibility() && %s.test(%[1]s.innerText)", element, pattern),
		chromedp.WithPollingInterval(20*time.Millisecond), chromedp.WithPollingTimeout(time.Minute)))
	if err != nil {
		b.t.Fatalf("%s does not show %s: %v\n%s", selector, pattern, err, b.eval("document.body.innerText"))
	}
}

func (b *tab) scheme(scheme string) {
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.ok(err)
}

func TestPageFollowsTheStore(t *testing.T) {
	s := serve(t, Config{Store: "mem:"})
	b := s.browse()
	b.shows("#note", "/No name is held/")

	const markup = `<img src=x onerror="document.title='run'">`
	s.hold(markup, "<b>bold</b>")
	lease := s.hold("库存/42", "first")
	next := make(chan error, 1)
	go func() {
		_, err := s.locks.Mutex("库存/42", baton.WithOwner("second")).Acquire(t.Context())
		next <- err
	}()
	b.shows("#locks", `/库存\/42\s+first\s+\d+s\s+second\s+\d+s/`)
	b.shows("#locks", `/<img src=x onerror.*\s+<b>bold<\/b>/`)
	if got := b.eval(`document.title + document.querySelectorAll("main img, main b").length`); got != "Baton0" {
		t.Errorf("a name became markup: %s", got)
	}

	s.ok(lease.Release(t.Context()))
	s.ok(<-next)
	b.shows("#events", `/库存\/42\s+first\s+handed to\s+second/`)

	s.ok(chromedp.Do(b.ctx, chromedp.SendKeys("#filter", "SECOND")))
	b.shows("#totals", "/^1 name, 0 waiters$/")
	s.ok(chromedp.Do(b.ctx, chromedp.SendKeys("#filter", "x")))
	b.shows("#note", "/matches the filter/")

	background := "getComputedStyle(document.body).backgroundColor"
	b.scheme("light")
	light := b.eval(background)
	if b.scheme("dark"); b.eval(background) == light {
		t.Errorf("the background is %s in light and dark", light)
	}
	if outside := b.eval(`performance.getEntriesByType("resource").filter(r => !r.name.startsWith(origin)).map(r => r.name)`); outside != "" {
		t.Errorf("the page loads %s", outside)
	}

	s.down.Store(true)
	b.shows("#problem", "/cannot be read.*connection refused.*what it held at/")
	s.down.Store(false)
	b.shows("#status", "/Live/")
	s.stop()
	b.shows("#status", "/Disconnected/")
}
