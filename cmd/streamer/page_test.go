//go:build peers

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// browser is headless Chromium. With go test -artifacts, its screenshots are kept.
type browser struct {
	*site
	tab  context.Context //nolint:containedctx // which is how chromedp names a tab
	page string
}

// browse fails the test on any exception in the page, and on anything that its security policy refuses.
func (s *site) browse(page string) *browser {
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]), chromedp.DisableGPU, chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(time.Minute))
	limited, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	s.Cleanup(cancel)
	allocator, cancel := chromedp.NewExecAllocator(limited, options...)
	s.Cleanup(cancel)
	tab, cancel := chromedp.NewContext(allocator)
	s.Cleanup(cancel)
	s.check(chromedp.Listen(tab, func(event any) {
		if thrown, ok := event.(*runtime.EventExceptionThrown); ok {
			s.Errorf("the page threw %s", thrown.ExceptionDetails.Exception.Description)
		} else if logged, ok := event.(*log.EventEntryAdded); ok && logged.Entry.Source != "network" && logged.Entry.Level == "error" {
			s.Errorf("the browser said %s", logged.Entry.Text)
		}
	}))
	b := &browser{s, tab, page}
	b.do(chromedp.EmulateViewport(1280, 800), chromedp.Navigate(page))
	return b
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.check(chromedp.Do(b.tab, actions...))
}

func (b *browser) eval(script string) string {
	b.Helper()
	text, err := chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+script+")"))
	b.check(err)
	return text
}

func (b *browser) shows(words ...string) *browser {
	b.Helper()
	for _, word := range words {
		b.eventually("the page shows "+word, func() bool { return b.Failed() || strings.Contains(b.eval("document.body.innerText"), word) })
	}
	return b
}

func (b *browser) click(selector string) *browser {
	b.Helper()
	b.do(chromedp.Click(selector))
	return b
}

func (b *browser) enter(selector, text string) *browser {
	b.Helper()
	b.eval(fmt.Sprintf("document.querySelector(%q).value = ''", selector))
	b.do(chromedp.SendKeys(chromedp.CSS(selector), text))
	return b
}

func (b *browser) open(tab string) *browser { return b.click(`nav a[data-view="` + tab + `"]`) }

// looks takes screenshots, and requires that the page never scrolls sideways.
func (b *browser) looks(name string) {
	b.Helper()
	for _, look := range []struct {
		scheme string
		width  int64
	}{{"dark", 390}, {"dark", 1280}, {"light", 1280}} {
		_, err := chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: look.scheme}}})
		b.check(err)
		b.do(chromedp.EmulateViewport(look.width, 800), chromedp.Sleep(100*time.Millisecond)) // for the graph to be laid out again
		if b.eval("document.documentElement.scrollWidth > innerWidth") != "false" {
			b.Errorf("%s is wider than a window of %d", name, look.width)
		}
		picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		b.check(err)
		b.check(os.WriteFile(filepath.Join(b.ArtifactDir(), fmt.Sprintf("%s-%s-%d.png", name, look.scheme, look.width)), picture, 0o600))
	}
}

func TestPageOfTheDemo(t *testing.T) {
	s := &site{T: t, dir: t.TempDir()}
	demo := s.start("demo", "--duration", "8s", "--keep").await("The status page is at")
	b := s.browse(regexp.MustCompile(`http://\S+`).FindString(demo.log()))
	if b.shows("Keeping up", "shop/3"); b.eval("document.querySelectorAll('.node').length") != "8" || b.eval("!document.querySelector('.wire.live')") != "false" {
		t.Error("the graph lacks a source, four tables, three policies or their flow")
	}
	b.looks("overview")
	b.click(`a.node[title="errors"]`).shows("Newest rows", "svc-", "datetime", "Extents").looks("table")
	b.open("failures").shows("the column is required", "shop/").looks("failures")
	b.open("overview").click(`a.node.policy`).shows("Edit the jq").click("#run").shows("100 rows in")
	b.enter("textarea", `{id: (if .id % 9 == 0 then .url else .id end), team: "edited"}`).click("#run").shows("edited", "column id (long)").looks("playground")
	b.enter("textarea", `{id`).click("#run").shows("The policy did not run", "query:1")
	b.open("jobs").shows("No jobs")
	b.open("overview")
	good, err := os.ReadFile(s.path("config.yaml"))
	s.check(err)
	s.write("config.yaml", "tabels: {}")
	b.shows("was refused", `did you mean "tables"`)
	s.write("config.yaml", string(good))
	b.shows("since mended", "Keeping up")
	demo.stop()
	b.shows("streamer does not answer").looks("silent")
}

func TestPageKeepsHostileTextAsTextBehindAToken(t *testing.T) {
	const hostile = `<img src=x onerror=alert(1)></td><script>alert(2)</script>`
	long := strings.Repeat("very_long_name_", 4)
	config := roleTokens + "tables:\n  events: {columns: {id: long, text: string, more: dynamic}}\n"
	for i := range 40 {
		config += fmt.Sprintf("  %s%d: {columns: {id: long}, policies: [{source: %s, name: %[1]s%[2]d, query: '{id}'}]}\n", long, i, map[bool]string{true: "events", false: long + "0"}[i%4 == 0])
	}
	text, _ := json.Marshal(hostile + "\u202egnp.exe\x1b[2J" + strings.Repeat("W", 9000))
	c, _ := newSite(t, "").daemon(config, fmt.Sprintf(`{"id":9007199254740993,"text":%s,"more":{"__proto__":1},%q:1} {"id":%[1]s}`, text, hostile))
	b := c.browse("http://" + c.address)
	b.shows("needs a token").enter("input", "wrong\n").shows("not one of the config").looks("token")
	b.enter("input", "ingestor-"+token+"\n").shows("may only send records")
	b.enter("input", "viewer-"+token+"\n").shows("Running", "No partitions").looks("many")
	wantText := func(name string) {
		if b.shows(hostile, `\u202e`).looks(name); b.eval("document.querySelectorAll('main img, main script').length") != "0" {
			t.Errorf("a record became markup in %s", name)
		}
	}
	b.open("tables").shows("9007199254740993").click(".data tbody tr")
	wantText("hostile-rows")
	b.enter("input", "name_39").click(".list a").shows("1 row")
	b.open("failures")
	wantText("hostile-failures")
	b.open("playground").shows("needs an admin").click("#forget").shows("needs a token")
	b.enter("input", "admin-"+token+"\n").shows("Edit the jq").click("#run").shows("1 row in, 1 row out", hostile)
}

func TestPageRunsAJob(t *testing.T) {
	c, _ := newSite(t, "").daemon(roleTokens+peopleTables+copyJob+"  nightly: {trigger: {schedule: {cron: '0 4 * * *'}}, steps: [{compact: events}]}", "")
	c.write("one.json", `{"id":0,"who":"a"}`)
	b := c.browse("http://" + c.address + "/#/jobs")
	b.shows("needs a token").enter("input", "admin-"+token+"\n").shows("Reads a file", "No runs yet")
	b.click("td button").enter("form input", "one\n").shows("is queued", "succeeded")
	b.click("td button").enter("form input", "absent\n").shows("failed", "absent.json").click("td button").looks("jobs")
	c.wantEachOnce("events", 1)
}

func TestPageOfAnEmptyLake(t *testing.T) {
	c, _ := newSite(t, "").daemon("", "")
	b := c.browse("http://" + c.address + "/#/%")
	b.shows("Nothing flows yet", "No policies").looks("empty")
	b.open("tables").shows("No rows yet").open("failures").shows("No failures").open("playground").shows("No tables")
	c.check(os.Rename(c.path("lake"), c.path("away")))
	b.open("overview").shows("Needs attention", "The lake cannot be reached").looks("down")
}
