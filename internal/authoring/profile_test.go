package authoring

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/shop"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
)

func compile(_ context.Context, c *config.Config) (*policies.Plan, error) { return policies.Compile(c) }

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func hold(messages ...string) *Held {
	held := new(Held)
	for _, text := range messages {
		_ = held.Add(consumer.Chunk{Messages: []format.Message{{Value: []byte(text)}}})
	}
	return held
}

func profileOf(t testing.TB, source *config.Source, sample *Held) *Profile {
	return must(Inference{Config: must(config.Parse("", nil, nil)), Compile: compile, Source: source, Read: sample.Replay}.Run(t.Context()))
}

// store pastes the proposed columns into a config, and returns the rows that the sample gives there.
func store(t testing.TB, source *config.Source, sample *Held) (columns []Column, rows []value.Value) {
	t.Helper()
	profile := profileOf(t, source, sample)
	columns = profile.Columns()
	c, err := config.Parse("", []byte("tables:\n  t:\n"+ColumnsYAML(columns)), nil)
	if err != nil {
		t.Fatalf("%v\n%s", err, ColumnsYAML(columns))
	}
	source.Table.Name = "t"
	var arena value.Arena
	trial := NewTrial(must(Compiler(compile).Plan(t.Context(), c, source)), source, func(schema *table.Schema, row value.Value) error {
		if schema.Name == "t" {
			rows = append(rows, arena.Copy(row))
		} else if row.Get("stage").Str() != "decode" && !strings.Contains(row.Get("error").Str(), "nothing for any column") {
			t.Errorf("%s\n%s", DescribeFailure(row), ColumnsYAML(columns))
		}
		return nil
	})
	if err := sample.Replay(nil, nil, trial); err != nil {
		t.Fatal(err)
	}
	return columns, rows
}

func linesOf(columns []Column) string {
	var lines []string
	for _, c := range columns {
		if !c.Rest {
			lines = append(lines, c.line())
		}
	}
	return strings.Join(lines, "; ")
}

func TestProposedTypes(t *testing.T) {
	for values, want := range map[string]string{
		`x 1 2 null`:                            "x: long",
		`x 1 2.5`:                               "x: real",
		`x 3.0`:                                 "x: real",
		`x 0.10000000000000001 1e-300`:          "x: real",
		`x 9007199254740993`:                    "x: long",
		`x 9007199254740993 0.5`:                "x: decimal(38,11)",
		`x 18446744073709551615`:                "x: decimal(38,0)",
		`x 0.123456789012345678901`:             "x: decimal(38,21)",
		`x 1e999`:                               "x: string",
		`x 1 "1"`:                               "x: dynamic",
		`x "007" "12"`:                          "x: string",
		`x "12"`:                                "x: string",
		`x true false`:                          "x: bool",
		`x null`:                                "x: dynamic",
		`x [1] {"a":1}`:                         "x: dynamic",
		`x "2027-01-02"`:                        "x: date",
		`x "2027-01-02" "2027-01-02T03:04:05Z"`: "x: datetime",
		`x "2027-02-30"`:                        "x: string",
		`x "20270102"`:                          "x: string",
		`x "2027-01-02T03:04:05.1234567Z"`:      "x: datetime; x_exact: {type: string, from: .x}",
		`x "2027-01-02T03:04:05.123456000Z"`:    "x: datetime",
		`unit_price 10`:                         "unit_price: real",
		`id 1798859045000`:                      "id: long",
		`createdAt 1798859045000`:               "createdAt: {type: datetime, format: unix_ms}",
		`ts 1798859045.25`:                      "ts: {type: datetime, format: unix_s}",
		`ts 1798859045 1798859045000`:           "ts: long",
		`response_time 250`:                     "response_time: long",
		`ts_ns 1798859045000000001`:             "ts_ns: {type: datetime, format: unix_ns}; ts_ns_exact: {type: long, from: .ts_ns}",
		`x 1234567890123456789012345678901234567890`: "x: string",
	} {
		key, values, _ := strings.Cut(values, " ")
		var records []string
		for v := range strings.FieldsSeq(values) {
			records = append(records, `{"`+key+`":`+v+`}`)
		}
		if columns, rows := store(t, PlainSource(), hold(records...)); linesOf(columns) != want || len(rows) != len(records) {
			t.Errorf("%s: %d rows of %s, want %s", values, len(rows), linesOf(columns), want)
		}
	}
}

func TestProposedNamesAndShapes(t *testing.T) {
	for records, want := range map[string]string{
		`{"on":1,"123":1,"null":1,"a#b":1,"<<":1}`: `'on': long; '123': long; 'null': long; 'a#b': long; '<<': long`,
		`{"id":1}` + "\n" + `{"ID":"x"}`:           `id_2: {type: long, from: .id}; ID_3: {type: string, from: .ID}`,
		`{"a b":1,"a_b":1,"_batch":1,"":1}`:        `a_b_2: {type: long, from: '.["a b"]'}; a_b: long; batch: {type: long, from: ._batch}; column: {type: long, from: '.[""]'}`,
		`{"${HOME}":1}`:                            `HOME: {type: long, from: '.["\u0024{HOME}"]'}`,
		`1 2`:                                      `value: {type: long, from: '.'}`,
		`{"a b":1} 2`:                              `a_b: {type: long, from: '.["a b"]?'}; value: {type: dynamic, from: 'select(type != "object")'}`,
	} {
		if columns, _ := store(t, PlainSource(), hold(records)); strings.ReplaceAll(linesOf(columns), "from: .}", "from: '.'}") != want {
			t.Errorf("%s\n got %s\nwant %s", records, linesOf(columns), want)
		}
	}
}

func TestProposedForCSV(t *testing.T) {
	source := PlainSource()
	source.Format.Name, source.Header = "csv", new(true)
	columns, _ := store(t, source, hold("id,code,zip,n,ok,hex,day,none\n1,007,10115,1.5,TRUE,12e3,2027-01-02,\n2,12,20095,,false,7,,\n"))
	if want := "id: long; code: string; zip: string; 'n': real; ok: bool; hex: string; day: date; none: string"; linesOf(columns) != want {
		t.Errorf("got %s", linesOf(columns))
	}
	if columns, _ := store(t, source, hold("a,b\n1.234,1.234\n12.000,0.5\n")); !strings.Contains(columns[0].Note, "decimal_mark") || columns[1].Note != "" {
		t.Errorf("got %v", columns)
	}
	source.Header = nil
	if columns, rows := store(t, source, hold("1,a")); linesOf(columns) != "column_0: long; column_1: string" || len(rows) != 1 {
		t.Errorf("got %s", linesOf(columns))
	}
}

// requireKept requires each member of each record to be somewhere in its row. Times and blanks are respelled.
func requireKept(t testing.TB, records ...string) {
	t.Helper()
	columns, rows := store(t, PlainSource(), hold(records...))
	if len(rows) != len(records) {
		t.Fatalf("%d rows of %q", len(rows), records)
	}
	for i, row := range rows {
		var arena value.Arena
		for _, m := range arena.Sorted(must((&value.Scanner{Arena: &arena}).Parse(records[i]))) {
			isKept := func(c Column) bool {
				stored := row.Get(c.Name)
				if c.Rest {
					return equal(stored.Get(m.Key), m.Value)
				}
				return (c.Name == m.Key && c.From == "" || c.From == keyPath(m.Key)) &&
					(equal(stored, m.Value) || stored.Str() == m.Value.String() || strings.HasPrefix(c.Type, "date") && !stored.IsNull())
			}
			if isBlank := m.Value.Kind() == value.KindString && strings.TrimSpace(m.Value.Str()) == ""; !isBlank && !slices.ContainsFunc(columns, isKept) {
				t.Fatalf("%q of %s is not in %s\n%s", m.Key, records[i], row, ColumnsYAML(columns))
			}
		}
	}
}

func TestProposedColumnsKeepEverything(t *testing.T) {
	keys := []string{"id", "ID", "Id", "id_2", "rest", "value", "ts", "ts_exact", "price", "a b", "a_b", "a,b", "", "_batch", "no", "~", "ſ", "s", "it's", "a: b", `\(1)`, "${X}", "\n", "\u2028", "\x1b[2J", "#", "-", "名前", "*a", strings.Repeat("é", 600)}
	values := strings.Fields(`null true 0 -7 2.5 1e3 1e-40 9007199254740993 18446744073709551616 0.1234567890123456789 1798859045123 1798859045.1234567 "" "007" "1" "x" "true" "2027-01-02" "2027-01-02T03:04:05+01:00" [] {"k":[1.10]}`)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		records, first := make([]string, 1+random.IntN(3)), random.IntN(len(values))
		for i := range records {
			var members []string
			for _, at := range random.Perm(len(keys))[:1+random.IntN(len(keys))] {
				members = append(members, fmt.Sprintf("%s:%s", must(json.Marshal(keys[at])), values[(first+at+random.IntN(4))%len(values)]))
			}
			records[i] = "{" + strings.Join(members, ",") + "}"
		}
		requireKept(t, records...)
	}
	var many []string
	for i := range maxColumns + 10 {
		many = append(many, fmt.Sprintf(`"k%d":%[1]d`, i))
	}
	requireKept(t, "{"+strings.Join(many, ",")+"}")
}

func FuzzProposedColumns(f *testing.F) {
	f.Add("a", "1.5", "A", `"2027-01-02"`)
	f.Add("ts", "1798859045", "ts", "1798859045.5")
	f.Fuzz(func(t *testing.T, key, v, otherKey, other string) {
		records := []string{fmt.Sprintf("{%s:%s}", must(json.Marshal(key)), v), fmt.Sprintf("{%s:%s}", must(json.Marshal(otherKey)), other)}
		for _, record := range records {
			if _, err := (&value.Scanner{Arena: new(value.Arena), MaxDepth: 100}).Parse(record); err != nil {
				t.Skip()
			}
		}
		requireKept(t, records...)
	})
}

func BenchmarkProfile(b *testing.B) {
	generator, events, size := shop.New(1), make([]string, 10_000), 0
	for i := range events {
		events[i] = string(generator.Append(nil, time.Now()))
		size += len(events[i])
	}
	sample := hold(strings.Join(events, "\n"))
	for b.SetBytes(int64(size)); b.Loop(); {
		profileOf(b, PlainSource(), sample)
	}
}

func TestBandsLeaveNoColumnOut(t *testing.T) {
	row := must((&value.Scanner{Arena: new(value.Arena)}).Parse(`{"a":"12345678","b":1,"c":"12345678"}`))
	for width, want := range map[int]string{0: "[[" + row.String() + "]]", 11: `[[{"a":"12345678","b":1}] [{"c":"12345678"}]]`} {
		if got := fmt.Sprint(Bands([]value.Value{row}, width)); got != want {
			t.Errorf("%d: %s", width, got)
		}
	}
}
