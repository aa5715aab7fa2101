package policies

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/shop"
	"streamer/internal/table"
	"streamer/policies/lookup"
)

// compile takes a config, then names and contents of further files.
func compile(t *testing.T, text string, files ...string) (*Plan, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for pair := range slices.Chunk(append(files, "c.yaml", text), 2) {
		if err := os.WriteFile(pair[0], []byte(pair[1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	c, err := config.Load("c.yaml")
	if err != nil {
		t.Fatal(err)
	}
	if len(c.Sources) == 0 {
		c.Sources = []*config.Source{{Name: "test", Table: config.Choice{Name: "in"}}}
	}
	plan, err := Compile(c)
	lookups, loadErr := loadLookups(c)
	if err = errors.Join(loadErr, err); err != nil {
		return nil, err
	}
	return plan.WithLookups(lookups), nil
}

// loadLookups reads a config's lookups, which must all be files.
func loadLookups(c *config.Config) (Lookups, error) {
	all := Lookups{}
	for _, l := range c.Lookups {
		content, err := os.ReadFile(l.File)
		if err != nil {
			return nil, err
		}
		builder := lookup.NewBuilder(l, c.LookupMemory())
		if err := builder.Read(context.Background(), lookup.File{Reader: bytes.NewReader(content), Name: l.File, Size: -1}, c.Limits); err != nil {
			return nil, err
		}
		if all[l.Name], err = builder.Finish(); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func TestLookups(t *testing.T) {
	const text = `
lookups: {l: {file: %s, match: id%s}}
tables: {in: {columns: {found: {type: dynamic, from: '[lookup("l"; .)]'}}}}`
	for name, content := range map[string]string{
		"plain.csv":   "id,team\n7,a\n7,b\nx,\"c, d\"\n",
		"excel.CSV":   "\ufeffTeams by id;\r\n;\r\n ID ;team\r\n7;a\r\n\r\n7;b\r\nx;c, d",
		"mac.csv":     "id,team\r7,a\rx,\"c, d\"\r",
		"tabs.tsv":    "id\tteam\n7\ta\nx\tc, d\n",
		"array.json":  `[{"id":"7","team":"a"}, {"id":"x","team":"c, d"}]`,
		"lines.jsonl": "{\"id\":\"7\",\"team\":\"a\"}\n{\"id\":null}\n{\"id\":\"x\",\"team\":\"c, d\"}",
	} {
		run(mustCompile(t, fmt.Sprintf(text, name, ""), name, content), `7.0`, `"x"`, `8`, `null`, `{}`).want(t,
			`in {"found":[{"id":"7","team":"a"}]}`, `in {"found":[{"id":"x","team":"c, d"}]}`, `in {"found":[null]}`, `in {"found":[null]}`,
			`! convert in: column found (dynamic): a lookup's key cannot be an object`)
	}
	run(mustCompile(t, fmt.Sprintf(text, "l.csv", ", max_matches: 2, fields: [team]"), "l.csv", "id,Team,x\n7,a,\n7,b,\n7,c,\n"), `7`, `8`).want(t,
		`in {"found":[[{"id":"7","team":"a"},{"id":"7","team":"b"}]]}`, `in {"found":[[]]}`)
	for content, want := range map[string]string{
		"id,team\n7,a,b\n":  "l.csv:2: lookup l: the row has 3 fields and the first has 2",
		"id,team\n7,\xe9\n": "l.csv:2: lookup l: the text is not UTF-8",
		"key,team\n7,a\n":   `no header row has the match column "id"`,
	} {
		if _, err := compile(t, fmt.Sprintf(text, "l.csv", ""), "l.csv", content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestShopAllocatesNothingPerRecord(t *testing.T) {
	c, err := config.Load("../config.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plan, err := Compile(c)
	lookups, loadErr := loadLookups(c)
	if err = errors.Join(loadErr, err); err != nil {
		t.Fatal(err)
	}
	plan = plan.WithLookups(lookups)
	events, messages := shop.New(1), make([]format.Message, 2000)
	for i := range messages {
		messages[i].Value = events.Append(nil, testBatch.Time)
	}
	runner, rows := plan.NewRunner(c.Sources[0]), map[string]int64{}
	output := func(tables []*table.Rows, _ journal.Counts) error {
		for _, t := range tables[:4] {
			rows[t.Schema.Name] = int64(t.Len())
		}
		return nil
	}
	perChunk := testing.AllocsPerRun(3, func() { _, _ = runner.Run(testBatch, format.Origin{}, messages, output) })
	if perChunk > 50 || fmt.Sprint(rows) != fmt.Sprint(events.Rows) {
		t.Errorf("%v allocations for %d records; rows %v, want %v", perChunk, len(messages), rows, events.Rows)
	}
}
