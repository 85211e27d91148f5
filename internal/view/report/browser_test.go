package report

import (
	"context"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"

	"github.com/ncclscope/ncclscope/fixtures"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of sample reports in light, dark, narrow and print")

// browser is a headless Chromium with JavaScript off.
type browser struct {
	*testing.T
	ctx      context.Context
	mutex    sync.Mutex
	requests []string
}

func newBrowser(t *testing.T) *browser {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not on PATH; install it to test the HTML report in a browser")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(2*time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	b := &browser{T: t, ctx: ctx}
	sent := chromedp.Events(ctx, network.RequestWillBeSent)
	go func() {
		for event, err := range sent {
			if err == nil && !strings.HasPrefix(event.Request.URL, "data:") {
				b.mutex.Lock()
				b.requests = append(b.requests, event.Request.URL)
				b.mutex.Unlock()
			}
		}
	}()
	_, err = chromedp.Call(ctx, network.Enable, network.EnableParams{})
	b.must(err)
	_, err = chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
	b.must(err)
	return b
}

func (b *browser) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *browser) open(page string) {
	b.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, page) }))
	b.Cleanup(server.Close)
	b.must(chromedp.Do(b.ctx, chromedp.Navigate(server.URL)))
}

func (b *browser) emulate(width int64, media, scheme string) {
	b.Helper()
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 800)))
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	b.must(err)
}

// want checks what an expression gives. The debugger evaluates it although the page may run no script.
func (b *browser) want(expression, want string) {
	b.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	b.must(err)
	if got != want {
		b.Errorf("%s\n got %q\nwant %q", expression, got, want)
	}
}

func visible(selector string) string {
	return `[...document.querySelectorAll("` + selector + `")].filter(e => e.checkVisibility())`
}

// overflowing is the texts that stick out of their picture.
var overflowing = visible("svg text") + `.filter(e => { const a = e.getBoundingClientRect(), b = e.closest("svg").getBoundingClientRect();
	return a.left < b.left - 1 || a.right > b.right + 1 || a.bottom > b.bottom + 1 }).map(e => e.textContent)`

func TestPageInChromium(t *testing.T) {
	b := newBrowser(t)
	b.open(render(t, reportOn(t, Request{Paths: []string{generate(t, fixtures.Job{Nodes: 16, Fault: fixtures.NoGDROnNode})}}), (*Report).HTML))
	rings := visible("[aria-label^=Rings] figcaption") + ".map(e => e.textContent.split(',')[1].trim())"
	background := "getComputedStyle(document.body).backgroundColor"

	b.emulate(1000, "screen", "light")
	b.want(`document.querySelector("h1").textContent`, "node16 has no GPUDirect RDMA")
	b.want(`document.querySelector("header").getBoundingClientRect().bottom < innerHeight`, "true")
	b.want(background, "rgb(255, 255, 255)")
	b.want(visible("#bandwidth svg")+`.map(e => [".measured", ".expected", ".range", ".fixed"].every(c => e.querySelector(c)))`, "true")
	b.want(visible("[aria-label^=Rings] text.fault")+".map(e => e.textContent)", "node16,no GDR,no GDR")
	b.want(overflowing, "")
	b.want(rings, "channels 0")
	b.must(chromedp.Do(b.ctx, chromedp.Click(`label[for="ring-1"]`)))
	b.want(rings, "channels 1")

	b.emulate(375, "screen", "dark")
	b.want(background, "rgb(13, 17, 23)")
	b.want("document.documentElement.scrollWidth <= innerWidth", "true")
	b.want(visible("svg")+".every(e => e.getBoundingClientRect().width > 0.85 * e.viewBox.baseVal.width)", "true")
	b.want(overflowing, "")

	b.emulate(720, "print", "dark")
	b.want(background, "rgb(255, 255, 255)")
	b.want(visible("nav, label")+".length", "0")

	b.emulate(1000, "screen", "light")
	b.open(render(t, reportOn(t, Request{Paths: []string{writeMarkup(t)}}), (*Report).HTML))
	b.want(`document.querySelectorAll("script, img, blink, [onerror]").length`, "0")
	b.want(`["<blink>", "<img/src=x/onerror=alert(1)>", "<script>alert(2)</script>"].map(text => document.body.innerText.includes(text))`, "true,true,true")

	b.mutex.Lock()
	defer b.mutex.Unlock()
	if len(b.requests) != 2 {
		t.Errorf("two pages made the requests %q", b.requests)
	}
}

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("give -screenshots a folder to make them")
	}
	b := newBrowser(t)
	for name, job := range map[string]fixtures.Job{
		"two-nodes": {Fault: fixtures.NoGDROnNode},
		"pcie":      {Machine: fixtures.L40S, Nodes: 1},
		"failed":    {Nodes: 4, Fault: fixtures.Crash},
		"large":     {Machine: fixtures.H100, Nodes: 2048, Fault: fixtures.NoGDROnNode},
	} {
		save := func(suffix string, action chromedp.Action[[]byte]) {
			data, err := chromedp.Run(b.ctx, action)
			b.must(err)
			b.must(os.WriteFile(filepath.Join(*screenshots, name+suffix), data, 0o644))
		}
		t.Chdir(generate(t, job))
		b.open(render(t, reportOn(t, Request{Paths: []string{"."}}), (*Report).HTML))
		b.emulate(960, "", "light")
		save("-light.png", chromedp.FullScreenshot(100))
		save("-print.pdf", chromedp.PrintToPDF())
		b.emulate(960, "", "dark")
		save("-dark.png", chromedp.FullScreenshot(100))
		b.emulate(375, "", "light")
		save("-narrow.png", chromedp.FullScreenshot(100))
	}
}
