// Package wide makes up CSV rows of 83 columns, for the wide-csv example and the benchmark.
package wide

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// After the id, columns hold text, integers and reals in turn.
const measures = 82

var versions = []string{"os_version", "app_version", "engine_version", "signature_version"}

// Header returns the columns' names.
func Header() string {
	names := []string{"id"}
	for i := range measures {
		if i%3 == 0 && i/3 < len(versions) {
			names = append(names, versions[i/3])
		} else {
			names = append(names, fmt.Sprintf("%s_%d", []string{"label", "count", "ratio"}[i%3], i/3+1))
		}
	}
	return strings.Join(names, ",")
}

// Rows returns a function that appends the next row, without a line break. Each column has 2 to 800 values.
func Rows(seed uint64) func(dst []byte) []byte {
	r, choices := rand.New(rand.NewPCG(seed, 0)), make([][]string, measures)
	for i := range choices {
		for n := range 2 + r.IntN(799) {
			var text string
			switch {
			case i%3 == 0 && i/3 < len(versions):
				text = fmt.Sprintf("%d.%d.%d.%d", 1+r.IntN(12), r.IntN(20), r.IntN(20_000), r.IntN(9))
			case i%3 == 0:
				text = fmt.Sprintf("%s-%d", []string{"desktop", "notebook", "server", "tablet"}[r.IntN(4)], r.IntN(10_000))
			case i%3 == 1:
				text = fmt.Sprint(r.IntN(100_000))
			case n%20 != 1:
				text = fmt.Sprintf("%.3f", r.Float64()*1000)
			}
			choices[i] = append(choices[i], text)
		}
	}
	return func(dst []byte) []byte {
		dst = fmt.Appendf(dst, "%016x%016x", r.Uint64(), r.Uint64())
		for _, values := range choices {
			dst = append(append(dst, ','), values[r.IntN(len(values))]...)
		}
		return dst
	}
}

// File returns a header and that many rows.
func File(rows int) []byte {
	text, next := []byte(Header()+"\n"), Rows(1)
	for range rows {
		text = append(next(text), '\n')
	}
	return text
}
