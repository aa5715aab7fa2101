package policies

import (
	"fmt"
	"strings"
	"testing"

	"streamer/internal/config"
)

func warningsOf(t *testing.T, source, target, query string) string {
	t.Helper()
	c, err := config.Parse("c.yaml", fmt.Appendf(nil, `
functions: 'def wrong: {idd: .nope}; def at(f): .items[] | f; def with($e): {id: $e.id}; def deep: .kids[] | deep;'
tables:
  from: {%s}
  to:
    %s
    policies:
      - source: from
        query: |
          %s
`, source, target, query), nil)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := Compile(c)
	if err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, warning := range plan.Warnings() {
		all = append(all, warning.Error())
	}
	return strings.Join(all, "\n")
}

const (
	lintSource = "columns: {id: long, status: int, items: dynamic}"
	lintTarget = "columns: {id: long, sku: string, day: {type: date, from: .ts}}"
)

func TestSoundPoliciesGetNoWarning(t *testing.T) {
	for _, query := range []string{
		`.`, `select(.status > 1)`, `{ID: .id, ts: ._ingested_at, sku: ._batch}`, `.items[] | {sku, id: .line}`,
		`. as $e | .items[] | {id: $e.id, sku}`, `{id, tmp: 1} | {id: .tmp}`, `{id, tmp: 1, x: 2} | del(.tmp, .x)`,
		`.sku = "a" | {sku}`, `. + {sku: 1} | {sku}`, `. + .items[0] | {sku}`, `. * .items[0] | {sku}`, `.items |= map(.sku) | .items[] | {sku: .}`,
		`{id, tmp: 1} | with_entries(select(.key == "id"))`, `{(.id | tostring): 1}`, `at({sku})`, `with(.)`, `deep | {sku}`,
		`{sku: {nested: 1}}`, `{sku: (.items | map(.price) | add)}`, `if .id then .items[0] else . end | {sku}`,
		`reduce .items[] as $i ({}; .sku += $i.sku)`, `. as $e | .items[] as $e | {sku: $e.sku}`, `try error({m: 1}) catch {sku: .m}`,
		`. as {items: [$first]} | {sku: $first.sku}`, `del(.absent)`, `{id, tmp: 1} | .tmp |= empty`, `{sku: any(.items[]; .qty > 1)}`,
		`def select(f): .items[0] | f; select(.sku) | {id: .other}`, `.["sk" + "u"] = 1 | {sku}`, `to_entries[] | {sku: .key}`,
		`{id, tmp: 1} | .["tmp"] |= select(. > 1)`, `{id, tmp: 1} | pick(.id)`,
	} {
		if got := warningsOf(t, lintSource, lintTarget, query); got != "" {
			t.Errorf("%s\n%s", query, got)
		}
	}
	for _, tables := range [][2]string{
		{"", "columns: {id: long, rest: {type: dynamic, rest: true}}"},
		{lintSource + ", evolve: true", lintTarget + "\n    evolve: true"},
		{"", "store: true"},
		{"", "columns: {all: {type: dynamic, from: .}}"},
	} {
		if got := warningsOf(t, tables[0], tables[1], "{anything}"); got != "" {
			t.Errorf("%v\n%s", tables, got)
		}
	}
}

func TestWarnings(t *testing.T) {
	for query, want := range map[string]string{
		`select(.staus > 1) | {id}`:                 "c.yaml:10: table from has no column \"staus\", so this is always null; did you mean \"status\"?\n    select(.staus > 1) | {id}\n            ^",
		`{id, skuu: 1}`:                             "c.yaml:10: no column of to takes the key \"skuu\", so its value is not stored; did you mean \"sku\"?\n    {id, skuu: 1}\n         ^",
		`{sku}`:                                     `has no column "sku"`,
		`{id: .ID}`:                                 `has no column "ID", so this is always null; did you mean "id"?`,
		`. as $e | .items[] | {id: $e.order}`:       `has no column "order"`,
		`. as {$missing} | {id: $missing}`:          `has no column "missing"`,
		`select(.id) | {sku: "a\(.country)"}`:       `has no column "country"`,
		`.items[] | {id, amount: 1} | select(.id)`:  `takes the key "amount"`,
		`if .id then {id} else {other: 1} end`:      `takes the key "other"`,
		`. + {extra: 1}`:                            `takes the key "extra"`,
		`.extra = 1`:                                `takes the key "extra"`,
		`{day: 1}`:                                  `column day takes its from instead`,
		`wrong`:                                     `in a function that this policy calls: table from has no column "nope"`,
		`first({id, late: 1}, empty)`:               `takes the key "late"`,
		`{sku: (reduce .lines[] as $l (0; . + 1))}`: `has no column "lines"`,
	} {
		if got := warningsOf(t, lintSource, lintTarget, query); !strings.Contains(got, want) {
			t.Errorf("%s\n got %s\nwant %s", query, got, want)
		}
	}
	const required = "columns: {id: {type: long, required: true}, sku: string}"
	if got := warningsOf(t, "", required, "{sku}"); !strings.Contains(got, `no output has the key "id"`) {
		t.Error(got)
	}
	if got := warningsOf(t, "", required, ". + {sku}"); got != "" {
		t.Error(got)
	}
}
