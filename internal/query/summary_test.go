package query

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/value"
	"streamer/policies/jq"
)

func summarize(t *testing.T, s *Summary, rows []string) (results []string, passes int) {
	t.Helper()
	machine := &jq.Machine{Arena: new(value.Arena), Limits: jq.Limits{ValueBytes: 1 << 20, Steps: 1 << 20, Time: time.Minute}}
	err := s.run(machine, func(each func(value.Value) error) (err error) {
		passes++
		for i := 0; i < len(rows) && err == nil; i++ {
			machine.Arena.Reset()
			row, _ := (&value.Scanner{Arena: machine.Arena}).Parse(rows[i])
			err = each(row)
		}
		return err
	}, func(v value.Value) error {
		results = append(results, v.String())
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return slices.Sorted(slices.Values(results)), passes
}

func aggregates(functions ...string) (all []Aggregate) {
	of, _ := jq.Builtins().Parse(".v", false)
	for _, function := range functions {
		all = append(all, Aggregate{function, function, of})
	}
	return all
}

func TestValuesAreComparedByWhatTheyMean(t *testing.T) {
	for values, want := range map[string]string{
		`"23:00:00" "10.00:00:00" "9.00:00:00" "-1.00:00:00"`:           `{"min":"-1.00:00:00","max":"10.00:00:00","dcount":4}`,
		`1234567890123456789.0000000002 1234567890123456789.0000000001`: `{"min":1234567890123456789.0000000001,"max":1234567890123456789.0000000002,"dcount":2}`,
		`1 1.0 1e0 10 10.0 0 -0.0 1e-7 0.0000001`:                       `{"min":0,"max":10,"dcount":4}`,
	} {
		var rows []string
		for v := range strings.FieldsSeq(values) {
			rows = append(rows, `{"v":`+v+`}`)
		}
		if got, _ := summarize(t, &Summary{Values: aggregates("min", "max", "dcount"), Memory: 1 << 20}, rows); got[0] != want {
			t.Errorf("%s gave %s, want %s", values, got, want)
		}
	}
}

func TestSummaries(t *testing.T) {
	rows := []string{`{"k":"a","id":1,"v":0.1}`, `{"k":"a","id":2,"v":0.2}`, `{"k":"a","id":1,"v":50}`, `{"k":"a","id":3,"v":0.2}`, `{"k":null,"id":4}`}
	for want, s := range map[string]*Summary{
		`{"k":"a","count":3,"dcount":2,"sum":0.5,"min":0.1,"max":0.2} {"k":null,"count":0,"dcount":0,"sum":null,"min":null,"max":null}`: {
			By: []string{"k"}, DistinctBy: []string{"id"}, Values: aggregates("count", "dcount", "sum", "min", "max")},
		`{"avg":12.625}`: {Values: aggregates("avg")},
		`{"k":"a","id":3,"v":0.2} {"k":null,"id":4}`: {By: []string{"k"}, Latest: []string{"id"}},
		`{"k":"a","id":1,"v":0.1} {"k":null,"id":4}`: {DistinctBy: []string{"k"}},
	} {
		s.Memory = 1 << 20
		if got, _ := summarize(t, s, rows); strings.Join(got, " ") != want {
			t.Errorf(" got %s\nwant %s", got, want)
		}
	}
}

func TestLittleMemoryGivesTheSameSummary(t *testing.T) {
	random, rows := rand.New(rand.NewPCG(1, 1)), make([]string, 5000)
	for i := range rows {
		rows[i] = fmt.Sprintf(`{"k":%d,"id":%d,"v":%d}`, random.IntN(700), random.IntN(4000), random.IntN(9))
	}
	s := &Summary{By: []string{"k"}, DistinctBy: []string{"id"}, Latest: []string{"v", "id"}, Values: aggregates("dcount", "sum", "max"), Memory: 1 << 30}
	want, few := summarize(t, s, rows)
	s.Memory = 30 << 10
	if got, many := summarize(t, s, rows); !slices.Equal(got, want) || few != 3 || many < 20 {
		t.Errorf("%d groups in %d passes, and %d in %d", len(want), few, len(got), many)
	}
}

func TestSumsAreExact(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 2000 {
		var sum total
		var texts []string
		want := new(big.Rat)
		for range 1 + random.IntN(12) {
			text := fmt.Sprint(int64(random.Uint64()) >> random.IntN(64))
			if random.IntN(2) == 0 {
				text += "." + fmt.Sprint(random.Uint64()>>random.IntN(64))
			}
			v, _ := (&value.Scanner{Arena: new(value.Arena)}).Parse(text)
			exact, _ := new(big.Rat).SetString(text)
			if texts, want = append(texts, text), want.Add(want, exact); sum.add(v) != nil {
				t.Fatal(text)
			}
		}
		if got, _ := new(big.Rat).SetString(sum.value().String()); got.Cmp(want) != 0 {
			t.Fatalf("the sum of %v is not %s", texts, sum.value())
		}
	}
}
