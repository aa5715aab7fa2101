package main

import (
	"cmp"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/zap"

	"streamer/internal/app"
	"streamer/internal/config"
	"streamer/internal/peers"
)

// repository is the clone as a site, to be read only.
func repository(t *testing.T) *site { return &site{T: t, dir: peers.Root()} }

// manualPages lists the Markdown files, by their paths in the clone.
func manualPages() (pages []string) {
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*/*.md"} {
		found, _ := fs.Glob(os.DirFS(peers.Root()), pattern)
		pages = append(pages, found...)
	}
	return pages
}

// codeBlock is fenced code. file is a second word after the fence.
type codeBlock struct{ language, file, text string }

var fencedCode = regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```$")

func codeBlocks(markdown string) (blocks []codeBlock) {
	for _, match := range fencedCode.FindAllStringSubmatch(markdown, -1) {
		blocks = append(blocks, codeBlock{match[1], match[2], match[3]})
	}
	return blocks
}

// anchorsOf returns the anchors that GitHub gives a page's headings.
func anchorsOf(markdown string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(fencedCode.ReplaceAllString(markdown, ""), -1) {
		words := regexp.MustCompile(`[^\pL\pN _-]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestManualLinks(t *testing.T) {
	t.Parallel()
	clone, linked := repository(t), map[string]bool{}
	for _, page := range manualPages() {
		for _, link := range regexp.MustCompile(`\]\(([^):\s]+)\)`).FindAllStringSubmatch(fencedCode.ReplaceAllString(clone.text(page), ""), -1) {
			file, anchor, _ := strings.Cut(link[1], "#")
			target := filepath.Join(filepath.Dir(page), cmp.Or(file, filepath.Base(page)))
			linked[target] = linked[target] || target != page
			if _, err := os.Stat(clone.path(target)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, link[1])
			} else if anchor != "" && !slices.Contains(anchorsOf(clone.text(target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", page, link[1])
			}
		}
	}
	for _, page := range manualPages() {
		if filepath.Dir(page) == "docs" && !linked[page] {
			t.Errorf("nothing links to %s", page)
		}
	}
}

// standIns gives each variable that a text needs a value of the right form.
func standIns(text string) map[string]string {
	variables := map[string]string{}
	for _, match := range regexp.MustCompile(`\$\{(\w+)\}`).FindAllStringSubmatch(text, -1) {
		switch name := match[1]; {
		case strings.HasPrefix(name, "EVENT_HUBS"):
			variables[name] = "Endpoint=sb://hubs.example.com/;SharedAccessKeyName=listen;SharedAccessKey=key"
		case strings.Contains(name, "BROKERS"):
			variables[name] = "localhost:9092"
		case strings.Contains(name, "DATABASE"), strings.Contains(name, "WAREHOUSE"):
			variables[name] = "postgres://localhost/" + name
		default:
			variables[name] = "a-stand-in-for-" + name
		}
	}
	return variables
}

var missingTable = regexp.MustCompile(`no table (?:named )?"?([\w.-]*\w)`)

// loadConfig validates a config and compiles its jq, and opens neither its lake nor its sources.
// A fragment is given a raw table for each that it lacks, and the files of its lookups and schemas need not exist.
func loadConfig(t *testing.T, path, text string, fragment bool) error {
	loaded, err := config.Parse(path, []byte(text), standIns(text))
	if err != nil {
		if missing := missingTable.FindStringSubmatch(err.Error()); fragment && missing != nil && !strings.Contains(text, "tables: {"+missing[1]+":") {
			return loadConfig(t, path, text+"\n---\ntables: {"+missing[1]+": {}}\n", true)
		}
		return err
	}
	if fragment {
		for _, lookup := range loaded.Lookups {
			lookup.File = ""
		}
		loaded.Sources = slices.DeleteFunc(loaded.Sources, func(s *config.Source) bool { return s.Schema != "" })
	}
	_, err = (&app.App{Config: loaded, Log: zap.NewNop()}).CompileOffline(t.Context(), loaded)
	return err
}

func TestManualConfigsLoad(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages() {
		t.Run(page, func(t *testing.T) {
			for _, block := range codeBlocks(repository(t).text(page)) {
				s := &site{T: t, dir: t.TempDir()}
				switch {
				case block.language != "yaml":
				case strings.HasPrefix(block.text, "- name:"): // cases, which are for the root config
					s.fails(exitDone, "passed", "-c", repository(t).path("config.yaml"), "test", s.write("a.test.yaml", block.text))
				default:
					if err := loadConfig(t, s.path("config.yaml"), block.text, true); err != nil {
						t.Errorf("%v\nin:\n%s", err, block.text)
					}
				}
			}
		})
	}
}

func TestShippedConfigsLoad(t *testing.T) {
	t.Parallel()
	clone := repository(t)
	paths := slices.Concat(clone.glob("config.yaml"), clone.glob("examples/*/config.yaml"), clone.glob("deploy/*/config.yaml"), clone.glob("deploy/*.settings.yaml"))
	if len(paths) < 10 {
		t.Fatalf("found only %v", paths)
	}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		clone.check(err)
		if err := loadConfig(t, path, string(text), false); err != nil {
			t.Error(err)
		}
	}
}

// recipeTable is where a recipe that is only jq puts its outputs.
const recipeTable = "outputs"

// cook sets a site up with a recipe's blocks. It returns the table that takes the records, and the lines that say what happens.
func (s *site) cook(blocks []codeBlock) (table, lines string) {
	for _, block := range blocks {
		switch block.language {
		case "jq":
			s.configure("tables: {raw: {store: false}, %s: {policies: [{source: raw, query: %q}]}}", recipeTable, block.text)
		case "yaml":
			s.configure("%s", block.text)
		case "csv":
			s.write(block.file, block.text)
		case "json":
			if !json.Valid([]byte(block.text)) {
				s.Errorf("not JSON: %s", block.text)
			}
		case "text":
			lines = block.text
		}
	}
	loaded, err := config.Load(s.path("config.yaml"))
	s.check(err)
	return loaded.Tables[0].Name, lines
}

func TestCookbook(t *testing.T) {
	t.Parallel()
	type row = map[string]any
	for _, recipe := range strings.Split(repository(t).text("docs/cookbook.md"), "\n### ")[1:] {
		t.Run(strings.SplitN(recipe, "\n", 2)[0], func(t *testing.T) {
			s, records, got, want := newSite(t, ""), "", map[string][]row{}, map[string][]row{}
			first, lines := s.cook(codeBlocks(recipe))
			for line := range strings.Lines(lines) {
				start := strings.Index(line, "{")
				table, stated := cmp.Or(strings.TrimSpace(line[:start]), recipeTable), row{}
				if s.check(json.Unmarshal([]byte(line[start:]), &stated)); table == ">" {
					records += line[start:]
				} else {
					want[table] = append(want[table], stated)
				}
			}
			s.offer(first, records)
			for _, table := range s.glob("lake/*/_delta_log") {
				table = filepath.Base(filepath.Dir(table))
				shown := map[string]string{recipeTable: ".record", "_failures": "{stage, target} | del(.target | select(. == \"" + recipeTable + "\"))"}
				for line := range strings.Lines(s.must("query", table, cmp.Or(shown[table], "del(._ingested_at, ._batch)"))) {
					var stored row
					s.check(json.Unmarshal([]byte(line), &stored))
					got[table] = append(got[table], stored)
				}
			}
			if len(want) == 0 || !reflect.DeepEqual(got, want) {
				t.Errorf("got  %v\nwant %v", got, want)
			}
		})
	}
}

// TestGettingStarted types the page's commands from the topic to the replay, beside a running streamer.
func TestGettingStarted(t *testing.T) {
	t.Parallel()
	s, broker, page := &site{T: t, dir: t.TempDir()}, startFake(t).ListenAddrs()[0], repository(t).text("docs/getting-started.md")
	_, page, _ = strings.Cut(strings.ReplaceAll(page, "localhost:9092", broker), "## Read your own topic")
	page, _, _ = strings.Cut(page, "## Read the result")
	edit := regexp.MustCompile("Change `(.*)` to `(.*)`").FindStringSubmatch(page)
	for _, block := range codeBlocks(page) {
		if block.language == "yaml" {
			s.write("config.yaml", strings.Replace(s.text("config.yaml"), "\ntables:\n", "\n"+block.text, 1))
			continue
		}
		for line := range strings.Lines(block.text) {
			switch args := shellWords(line)[1:]; args[0] {
			case "run":
				s.configure("batching: {max_age: 100ms}\n%s", s.text("config.yaml"))
				defer s.start(args...).stop()
				s.awaitRows("events", 3990)
			case "replay":
				s.write("config.yaml", strings.Replace(s.text("config.yaml"), edit[1], edit[2], 1))
				s.must(args...)
			case "backfill":
				s.fails(exitFailed, "not a whole number", args...)
			case "try": // exits 1 if it samples a broken event
				stdout, _, _ := s.try("", args...)
				s.wantContains(stdout, `"table":"events"`)
			default:
				s.must(args...)
			}
		}
	}
	s.want(s.must("query", "events", "select(.latency_ms > 400)", "--count"), "query", "slow", "--count")
}
