package jq

import (
	"math"
	"regexp/syntax"
	"unicode/utf8"
)

// backtracker runs regexp's own program depth first, trying alternatives in the order that regexp prefers.
//
// regexp does so only for small programs, and is far slower on one of grok's size. This keeps no record of
// what it has tried, so it gives up after a number of steps in proportion to the text, and regexp decides.
type backtracker struct {
	program *syntax.Prog
	// ascii has, for each instruction that takes a character, the ASCII ones that it takes.
	ascii []asciiSet
	// starts has every ASCII character that a match can start at.
	starts   asciiSet
	anchored bool
	// longest prefers the longest match from a start to the first, as Regexp.Longest does.
	longest bool

	steps   int
	spans   []int
	choices []choice
}

type asciiSet [2]uint64

func (s *asciiSet) has(c rune) bool { return c >= 0 && s[c>>6]>>(c&63)&1 != 0 }

// choice is a way not yet tried; or, with a negative instruction, a span to put back.
type choice struct{ instruction, at int32 }

func newBacktracker(tree *syntax.Regexp) *backtracker {
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil
	}
	b := &backtracker{program: program, ascii: make([]asciiSet, len(program.Inst)), anchored: program.StartCond()&syntax.EmptyBeginText != 0}
	for i := range program.Inst {
		for c := rune(0); c < utf8.RuneSelf && program.Inst[i].Op >= syntax.InstRune; c++ {
			if program.Inst[i].MatchRune(c) {
				b.ascii[i][c/64] |= 1 << (c % 64)
			}
		}
	}
	b.addStarts(uint32(program.Start), make([]bool, len(program.Inst)))
	return b
}

func (b *backtracker) addStarts(from uint32, seen []bool) {
	for ; !seen[from]; from = b.program.Inst[from].Out {
		seen[from] = true
		switch instruction := &b.program.Inst[from]; {
		case instruction.Op == syntax.InstMatch:
			b.starts = asciiSet{math.MaxUint64, math.MaxUint64}
			return
		case instruction.Op >= syntax.InstRune:
			b.starts = asciiSet{b.starts[0] | b.ascii[from][0], b.starts[1] | b.ascii[from][1]}
			return
		case instruction.Op == syntax.InstAlt, instruction.Op == syntax.InstAltMatch:
			b.addStarts(instruction.Arg, seen)
		}
	}
}

// begin sets the steps that all searches of one text may take.
func (b *backtracker) begin(text string) {
	const longestText, stepsPerByte = 16 << 10, 64
	if b.steps = stepsPerByte*len(text) + 2*len(b.program.Inst); len(text) > longestText { // which bounds choices
		b.steps = 0
	}
}

// find fills match with the spans of the first match at or after start, unless it cannot decide.
func (b *backtracker) find(text string, start int, match []int) (found, decided bool) {
	b.spans = b.spans[:0]
	for range match {
		b.spans = append(b.spans, -1)
	}
	for b.steps > 0 {
		if c := byteAt(text, start); c < 0 || c >= utf8.RuneSelf || b.starts.has(c) {
			b.spans[0] = start
			found = b.try(text, match)
		}
		if found || b.anchored || start == len(text) {
			break
		}
		_, size := utf8.DecodeRuneInString(text[start:])
		start += size
	}
	return found && b.steps > 0, b.steps > 0
}

// try looks for a match that starts at spans[0]. If it has steps left and finds none, spans are as they were.
func (b *backtracker) try(text string, match []int) (found bool) {
	spans, steps := b.spans, b.steps
	b.choices = append(b.choices[:0], choice{int32(b.program.Start), int32(spans[0])})
	for len(b.choices) > 0 && steps > 0 {
		last := b.choices[len(b.choices)-1]
		if b.choices = b.choices[:len(b.choices)-1]; last.instruction < 0 {
			spans[-last.instruction] = int(last.at)
			continue
		}
		for next, at, ok := uint32(last.instruction), int(last.at), true; ok && steps > 0; steps-- {
			instruction := &b.program.Inst[next]
			switch instruction.Op {
			case syntax.InstAlt, syntax.InstAltMatch:
				b.choices = append(b.choices, choice{int32(instruction.Arg), int32(at)})
			case syntax.InstCapture:
				b.choices = append(b.choices, choice{-int32(instruction.Arg), int32(spans[instruction.Arg])})
				spans[instruction.Arg] = at
			case syntax.InstEmptyWidth:
				ok = instruction.MatchEmptyWidth(byteAt(text, at-1), byteAt(text, at))
			case syntax.InstMatch:
				if !found || at > match[1] {
					copy(match, spans)
					match[1], found = at, true
				}
				if ok = false; !b.longest {
					b.choices = b.choices[:0]
				}
			case syntax.InstFail:
				ok = false
			case syntax.InstNop:
			default:
				if c := byteAt(text, at); c < utf8.RuneSelf {
					ok, at = b.ascii[next].has(c), at+1
				} else {
					r, size := utf8.DecodeRuneInString(text[at:])
					ok, at = instruction.MatchRune(r), at+size
				}
			}
			next = instruction.Out
		}
	}
	b.steps = steps
	return found
}

// byteAt is -1 outside the text. Line and word boundaries depend only on ASCII, so a byte serves for its character.
func byteAt(text string, at int) rune {
	if at < 0 || at >= len(text) {
		return -1
	}
	return rune(text[at])
}
