package jq

import (
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// matcher finds a pattern's first match. It belongs to one goroutine.
//
// Most patterns for log lines are literals and greedy runs of a class. If taking every run in full matches at the
// start of the text, that is the match that regexp prefers, and it is found far sooner. Anything else is left to the
// backtracker or to regexp.
type matcher struct {
	*regexp.Regexp
	// steps is nil if the pattern has any other part.
	steps []greedyStep
	spans []int
	// backtracker is set if steps is not.
	backtracker *backtracker
}

// greedyStep is one of: a literal, a run of a class, an anchor, or else the edge of a group.
type greedyStep struct {
	op      syntax.Op
	literal string
	class   *byteClass
	// most is -1 for a run without a bound.
	least, most int
	span        int
}

// byteClass has the bytes that are surely in a class. Bytes above ASCII are in doubt unless they are all in it.
type byteClass [256]bool

func newMatcher(re *regexp.Regexp) *matcher {
	m := &matcher{Regexp: re, spans: make([]int, 2*re.NumSubexp()+2)}
	if tree, err := syntax.Parse(re.String(), syntax.Perl); err == nil && !m.add(tree) {
		m.steps, m.backtracker = nil, newBacktracker(tree)
	}
	return m
}

func (m *matcher) add(re *syntax.Regexp) bool {
	switch re.Op {
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			if !m.add(sub) {
				return false
			}
		}
		return true
	case syntax.OpCapture:
		m.steps = append(m.steps, greedyStep{op: re.Op, span: 2 * re.Cap})
		ok := m.add(re.Sub[0])
		m.steps = append(m.steps, greedyStep{op: re.Op, span: 2*re.Cap + 1})
		return ok
	case syntax.OpLiteral, syntax.OpBeginText, syntax.OpEndText:
		m.steps = append(m.steps, greedyStep{op: re.Op, literal: string(re.Rune)})
		return re.Flags&syntax.FoldCase == 0
	case syntax.OpStar:
		return m.addRun(re, re.Sub[0], 0, -1)
	case syntax.OpPlus:
		return m.addRun(re, re.Sub[0], 1, -1)
	case syntax.OpRepeat:
		return m.addRun(re, re.Sub[0], re.Min, re.Max)
	default:
		return m.addRun(re, re, 1, 1)
	}
}

func (m *matcher) addRun(run, of *syntax.Regexp, least, most int) bool {
	ranges, class := of.Rune, new(byteClass)
	if of.Op == syntax.OpAnyCharNotNL {
		ranges = []rune{0, '\n' - 1, '\n' + 1, unicode.MaxRune}
	} else if of.Op != syntax.OpCharClass || run.Flags&syntax.NonGreedy != 0 {
		return false
	}
	for ; len(ranges) > 0; ranges = ranges[2:] {
		last := min(ranges[1], utf8.RuneSelf-1)
		if ranges[0] <= utf8.RuneSelf && ranges[1] == unicode.MaxRune && most < 0 && least <= 1 { // bytes need not be counted as characters
			last = 0xff
		}
		for c := ranges[0]; c <= last; c++ {
			class[c] = true
		}
	}
	m.steps = append(m.steps, greedyStep{op: syntax.OpCharClass, class: class, least: least, most: most})
	return run.Flags&syntax.NonGreedy == 0
}

// find returns what FindStringSubmatchIndex does. The result is valid until the next call.
func (m *matcher) find(text string) []int {
	at, ok := 0, m.steps != nil
	for i := 0; ok && i < len(m.steps); i++ {
		switch step := &m.steps[i]; step.op {
		case syntax.OpLiteral:
			ok, at = strings.HasPrefix(text[at:], step.literal), at+len(step.literal)
		case syntax.OpCharClass:
			start, class, within := at, step.class, text
			if step.most >= 0 {
				within = text[:min(len(text), at+step.most)]
			}
			for at < len(within) && class[within[at]] {
				at++
			}
			ok = at-start >= step.least && (at == len(within) || within[at] < utf8.RuneSelf)
		case syntax.OpBeginText:
			ok = at == 0
		case syntax.OpEndText:
			ok = at == len(text)
		default:
			m.spans[step.span] = at
		}
	}
	if m.spans[1] = at; ok {
		return m.spans
	}
	if m.backtracker != nil {
		m.backtracker.begin(text)
		if found, decided := m.backtracker.find(text, 0, m.spans); found {
			return m.spans
		} else if decided {
			return nil
		}
	}
	return m.FindStringSubmatchIndex(text)
}

// preferLongest is Regexp.Longest.
func (m *matcher) preferLongest() {
	tree, _ := syntax.Parse(m.String(), syntax.Perl)
	m.Longest()
	if m.steps, m.backtracker = nil, newBacktracker(tree); m.backtracker != nil {
		m.backtracker.longest = true
	}
}

// findAll returns what FindAllStringSubmatchIndex does.
func (m *matcher) findAll(text string, most int) (matches [][]int) {
	if m.backtracker == nil {
		return m.FindAllStringSubmatchIndex(text, most)
	}
	m.backtracker.begin(text)
	for start := 0; len(matches) != most; start = m.spans[1] {
		found, decided := m.backtracker.find(text, start, m.spans)
		if !decided || found && m.spans[0] == m.spans[1] { // regexp has its own rules for empty matches
			return m.FindAllStringSubmatchIndex(text, most)
		} else if !found {
			break
		}
		matches = append(matches, slices.Clone(m.spans))
	}
	return matches
}
