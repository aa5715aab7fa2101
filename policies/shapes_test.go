package policies

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestKeysInAnyOrderReachTheirColumnsOrAreCounted(t *testing.T) {
	plan := mustCompile(t, `
tables:
  in: {store: false}
  out:
    columns: {id: long, a: long, b: long, c: long}
    policies: [{source: in, query: '.rows[], if .fail then error("no") else empty end'}]`)
	random, unknown := rand.New(rand.NewPCG(1, 0)), map[string]int64{}
	var messages, rows, failures []string
	for id := range 3000 {
		fail := random.IntN(10) == 0
		var objects []string
		for range 1 + random.IntN(3) {
			members, cells := []string{fmt.Sprintf(`"id":%d`, id)}, map[string]string{"a": "null", "b": "null", "c": "null"}
			for _, key := range []string{"a", "b", "c", "x", "y", ""} {
				if random.IntN(2) == 0 {
					continue
				}
				if _, isColumn := cells[key]; isColumn {
					cells[key] = fmt.Sprint(random.IntN(100))
				} else if !fail {
					unknown[key]++
				}
				members = append(members, fmt.Sprintf(`%q:%s`, key, cmp.Or(cells[key], "0")))
			}
			random.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
			if objects = append(objects, "{"+strings.Join(members, ",")+"}"); !fail {
				rows = append(rows, fmt.Sprintf(`out {"id":%d,"a":%s,"b":%s,"c":%s}`, id, cells["a"], cells["b"], cells["c"]))
			}
		}
		if messages = append(messages, fmt.Sprintf(`{"fail":%t,"rows":[%s]}`, fail, strings.Join(objects, ","))); fail {
			failures = append(failures, "! policy out")
		}
	}
	r := run(plan, messages...)
	r.want(t, append(rows, failures...)...)
	if got := r.counts.UnknownKeys["out"]; !maps.Equal(got, unknown) {
		t.Errorf("unknown keys are %v, want %v", got, unknown)
	}
}

func TestKeysThatComeFromDataAreForgottenWithNoRowMiscounted(t *testing.T) {
	const count = 30_000
	var messages, rows []string
	for id := range count {
		messages = append(messages, fmt.Sprintf(`{"ID":0,"key-%d":1,"id":%d}`, id, id))
		rows = append(rows, fmt.Sprintf(`in {"id":%d}`, id))
	}
	r := run(mustCompile(t, `tables: {in: {columns: {id: long}}}`), messages...)
	r.want(t, rows...)
	var total int64
	for _, n := range r.counts.UnknownKeys["in"] {
		total += n
	}
	if total != 2*count {
		t.Errorf("%d unknown keys were counted, want %d", total, 2*count)
	}
}
