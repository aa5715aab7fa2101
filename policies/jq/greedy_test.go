package jq

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestMatcherFindsWhatRegexpDoes(t *testing.T) {
	parts := strings.Fields(`a b é ^ $ . .* .+ .*? \S+ \d* \d{2} \S{2,} \S{1,2} [^b]+ [^é]* [aé]+ [ab] (\S+) (a*) ((\d)[^a]*) (?i:a) (?i:[a-b]+) (?s:.*) (?m:$) (a|b) a? (?U:\d+) \x{fffd}`)
	letters := []string{"a", "b", "A", "é", "1", "2", " ", "\n", "\xff", "\xc3", "\ufffd"}
	r, direct := rand.New(rand.NewPCG(1, 0)), 0
	draw := func(from []string, count int) (text string) {
		for range count {
			text += from[r.IntN(len(from))]
		}
		return text
	}
	for range 20_000 {
		m := newMatcher(regexp.MustCompile(draw(parts, 1+r.IntN(4))))
		for range 20 {
			text := draw(letters, r.IntN(6))
			got, want := m.find(text), m.FindStringSubmatchIndex(text)
			if !slices.Equal(got, want) {
				t.Fatalf("%s in %q: got %v, want %v", m, text, got, want)
			} else if got != nil && &got[0] == &m.spans[0] {
				direct++
			}
		}
	}
	if direct < 5000 {
		t.Errorf("only %d matches were found without regexp", direct)
	}
}
