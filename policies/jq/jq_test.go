package jq

import (
	"encoding/json"
	"errors"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

var (
	seed     = flag.Uint64("seed", 1, "seed of the differential test")
	programs = flag.Int("programs", 12_000, "how many programs the differential test generates")
)

const metaText = `{"a":"topic","b":{"a":3}}`

func scan(t testing.TB, text string) value.Value {
	t.Helper()
	v, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func compile(t testing.TB, text string) *Program {
	t.Helper()
	expr, err := Builtins().Parse(text, true)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	meta := scan(t, metaText)
	m := &Machine{
		Arena:  new(value.Arena),
		Limits: Limits{ValueBytes: 16 << 20, Steps: 5_000_000, Time: time.Minute},
		Now:    time.UnixMicro(1798893000_123456),
		Meta:   func() value.Value { return meta },
		Lookup: func(name string, key value.Value) (value.Value, error) {
			if name != "echo" {
				return value.Null, errors.New("no such lookup")
			}
			return key, nil
		},
	}
	return m.Compile(expr)
}

// outputs returns the JSON of each output, then the error if there is one.
func outputs(t testing.TB, p *Program, input string) (lines []string) {
	t.Helper()
	p.machine.Arena.Reset()
	err := p.Run(scan(t, input), func(v value.Value) error {
		text, err := value.Encoder{Sorted: true, Inexact: value.AsJQ}.Append(nil, v)
		lines = append(lines, string(text))
		return err
	})
	if err != nil {
		lines = append(lines, "error: "+err.Error())
	}
	return lines
}

// gojqOutputs is outputs by plain gojq, which shares no code with this package.
func gojqOutputs(t testing.TB, code *gojq.Code, input string) (lines []string) {
	t.Helper()
	decode := func(text string) (v any) {
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&v); err != nil {
			t.Fatal(err)
		}
		return v
	}
	for iter := code.Run(decode(input), decode(metaText)); ; {
		v, ok := iter.Next()
		if err, failed := v.(error); failed {
			return append(lines, "error: "+err.Error())
		} else if !ok {
			return lines
		}
		text, _ := gojq.Marshal(v)
		lines = append(lines, string(text))
	}
}

func TestSameAsGojq(t *testing.T) {
	g := &generator{Rand: rand.New(rand.NewPCG(*seed, 0))}
	if testing.Short() {
		*programs /= 4
	}
	var compiled, values, failures, mismatches int
	for n := range *programs {
		text, inputs := g.expression(1+g.IntN(4)), 8
		if n < len(templates)+len(leaves) { // each form alone, on many operands
			form := slices.Concat(templates, leaves)[n]
			for _, operand := range []string{"$in.a", "$in.b", "$in.c", "$in.a"} {
				form = strings.Replace(form, "E", "("+operand+")", 1)
			}
			text = ". as $in | .c | " + g.fill(form, 0)
			inputs = 600
		}
		program := compile(t, text)
		if len(program.Slow) == 0 {
			compiled++
		}
		reference, err := gojq.Compile(mustParse(text), gojq.WithVariables([]string{MetaVariable}))
		if err != nil {
			t.Fatal(err)
		}
		for i := range inputs {
			input := g.json(3)
			if i%4 != 0 {
				input = `{"a":` + g.json(g.IntN(3)) + `,"b":` + g.json(g.IntN(2)) + `,"c":` + g.json(g.IntN(3)) + `}`
			}
			got, want := outputs(t, program, input), gojqOutputs(t, reference, input)
			if !slices.Equal(got, want) {
				t.Errorf("%s\n  on %s\n got %q\nwant %q", text, input, got, want)
				if mismatches++; mismatches == 5 {
					t.FailNow()
				}
				break
			}
			if len(want) > 0 && strings.HasPrefix(want[len(want)-1], "error: ") {
				failures++
			} else if len(want) > 0 {
				values++
			}
		}
	}
	t.Logf("%d programs, %d wholly compiled; %d runs gave values, %d failed", *programs, compiled, values, failures)
	if compiled < *programs/3 || values < *programs || failures < *programs {
		t.Error("the generator no longer covers both paths and both outcomes")
	}
}

func TestOwnBuiltins(t *testing.T) {
	for text, want := range map[string]string{
		`now`: `1798893000.123456`,
		`"2027-01-02T03:04:05.25+01:00" | fromdate`: `1798855445.25`,
		`"soon" | try fromdate catch .`:             `"fromdate cannot be applied to \"soon\": it is not an ISO 8601 or RFC 1123 time"`,
		`lookup("echo"; {k: 1}).k`:                  `1`,
		`lookup("other"; 1)`:                        `error: no such lookup`,
		`1, halt, 2`:                                `1`,
		`$ENV | length`:                             `0`,
	} {
		for _, variant := range []string{text, "limit(9; " + text + ")"} { // the second runs in gojq
			if got := strings.Join(outputs(t, compile(t, variant), "null"), " "); got != want {
				t.Errorf("%s: got %s, want %s", variant, got, want)
			}
		}
	}
}

func TestOnlyTheUnusualPartLeavesTheFastPath(t *testing.T) {
	p := compile(t, `def total: reduce .items[] as {$n} (0; . + $n); select(.ok) | {id, total: total, day: (.at | todate | @uri)}`)
	if want := []string{"reduce .items[] as {$n} (0; . + $n)", "@uri"}; !slices.Equal(p.Slow, want) {
		t.Errorf("slow parts are %q, want %q", p.Slow, want)
	}
	// gojq could not be given this key, which is over the limit.
	input := `{"ok":true,"id":1,"at":0,"items":[{"n":2},{"n":3}],"unread":"` + strings.Repeat("x", 17<<20) + `"}`
	if got := outputs(t, p, input); !slices.Equal(got, []string{`{"day":"1970-01-01T00%3A00%3A00Z","id":1,"total":5}`}) {
		t.Errorf("got %.200q", got)
	}
}

func TestCommonPoliciesDoNotAllocate(t *testing.T) {
	input := scan(t, `{"id":7,"type":"order","url":"/p/1?ref=x","ms":41.27,"items":[{"sku":"A","qty":2,"price":19.99}]}`)
	for _, text := range []string{
		`select(.type == "order") | . as $e | .items[] | {order_id: $e.id, sku, total: (.qty * .price), team: lookup("echo"; .sku)}`,
		`def path_of: split("?")[0]; {path: (.url | path_of), speed: (if .ms > 200 then "slow" else "ok" end), label: "\(.type)-\(.id)"}`,
		`del(.url) + {n: (.items | map(.qty) | add), gone: (.a.b? // "none")} | .id += 1`,
		`{skus: (.items | sort_by(.price) | map(.sku) | unique), n: (reduce .items[] as $i (0; . + $i.qty)), day: (.id | todate)}`,
	} {
		p, count := compile(t, text), 0
		emit := func(value.Value) error { count++; return nil }
		allocations := testing.AllocsPerRun(100, func() {
			p.machine.Arena.Reset()
			if err := p.Run(input, emit); err != nil {
				t.Fatal(err)
			}
		})
		if allocations != 0 || count == 0 {
			t.Errorf("%s: %v allocations, %d outputs", text, allocations, count)
		}
	}
}

func TestRunawayProgramsAreStopped(t *testing.T) {
	steps, size, depth := ErrTooManySteps, value.ErrTooLarge, value.ErrTooDeep
	for text, want := range map[string]error{
		`def f: f; f`:                   steps,
		`def f: 1 + f; f`:               steps,
		`until(false; .)`:               steps,
		`try (range(infinite) | empty)`: steps,
		`recurse(1, 2) | empty`:         steps,
		`[range(999)] as $a | $a[] | $a[] | $a[] | empty`: steps,
		`[repeat(1)]`:                    steps,
		`[range(1e9)]`:                   size,
		`last([range(1e9)])`:             size,
		`try ("x" * 2e9) catch "caught"`: size,
		`{a: "x"} | .a *= 1e9`:           size,
		`[range(1000) | "x" * 1e6]`:      size,
		`("x" * 1e6) as $s | last([range(1e5) | $s + "y"])`:    size,
		`reduce range(40) as $i ("x"; . + .)`:                  size,
		`reduce range(40) as $i ("x"; "\(.)\(.)")`:             size,
		`reduce range(60) as $i (1; {a: ., b: .}) | tojson`:    size,
		`reduce range(60) as $i (3; . * .)`:                    size,
		`[1] | until(false; . + .)`:                            size,
		`"x" * 3e6 | explode`:                                  size,
		`"x" * 3e6 | split("")`:                                size,
		`"[" + "{}," * 1e6 + "1]" | fromjson`:                  size,
		`"x " * 1e5 | [match("x"; "g")]`:                       steps,
		`null | .[400000000] = 1`:                              size,
		`null | setpath([400000000]; 1)`:                       size,
		`"x"` + strings.Repeat(` | . + .`, 40):                 size,
		`1` + strings.Repeat(` | [., .]`, 60) + ` | tojson`:    size,
		`reduce range(1e6) as $i (1; {a: .}) | tojson | empty`: depth,
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		p := compile(t, text)
		err := p.Run(value.Null, func(value.Value) error { return nil })
		runtime.ReadMemStats(&after)
		if grown := int64(after.HeapSys-before.HeapSys) >> 20; !errors.Is(err, want) || grown > 200 {
			t.Errorf("%.60s: got %v after growing %d MiB, want %v", text, err, grown, want)
		}
	}
}

func TestSlowProgramIsStopped(t *testing.T) {
	p := compile(t, `("x" * 1e6) as $s | last(range(1e5) | $s | length)`)
	p.machine.Limits.Time = time.Millisecond
	if got := outputs(t, p, "null"); !slices.Equal(got, []string{"error: " + ErrTooSlow.Error()}) {
		t.Errorf("got %q", got)
	}
}

func TestLongHonestLoopsAreNotStopped(t *testing.T) {
	for text, want := range map[string]string{
		`{items: [range(20000) | {n: .}], sum: 0} | reduce .items[] as $i (.; .sum += $i.n) | .sum`: "199990000",
		`"word  " * 1e5 | gsub("\\s+"; " ") | length`:                                               "500000",
		`reduce range(3000) as $i ([]; . + [$i]) | length`:                                          "3000",
		`[range(3000)] | reduce .[] as $i ([]; . + [$i]) | length`:                                  "3000",
		`[range(100)] as $a | [range(300)] | map(reduce $a[] as $i ([]; . + [$i]) | length) | add`:  "30000",
		`[range(50000)] | map(. * 2) | map(tostring) | walk(.) | length`:                            "50000",
	} {
		if got := outputs(t, compile(t, text), "null"); !slices.Equal(got, []string{want}) {
			t.Errorf("%s: got %.100q", text, got)
		}
	}
}
