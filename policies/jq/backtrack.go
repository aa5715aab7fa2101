package jq

import (
	"regexp/syntax"
	"unicode/utf8"
)

// backtracker runs regexp's own program depth first, trying alternatives in the order that regexp prefers.
//
// regexp does so only for small programs, and is tens of times slower on one of grok's size. This keeps no record of
// what it has tried, so it gives up after a number of steps in proportion to the text, and regexp decides.
type backtracker struct {
	program *syntax.Prog
	// ascii has, for each instruction that takes a character, the ASCII ones that it takes.
	ascii   [][2]uint64
	choices []choice
}

// choice is a way not yet tried; or, with a negative instruction, a span to put back.
type choice struct{ instruction, at int32 }

func newBacktracker(tree *syntax.Regexp) *backtracker {
	program, err := syntax.Compile(tree.Simplify())
	if err != nil {
		return nil
	}
	b := &backtracker{program: program, ascii: make([][2]uint64, len(program.Inst))}
	for i := range program.Inst {
		for c := rune(0); c < utf8.RuneSelf && program.Inst[i].Op >= syntax.InstRune; c++ {
			if program.Inst[i].MatchRune(c) {
				b.ascii[i][c/64] |= 1 << (c % 64)
			}
		}
	}
	return b
}

// find fills spans as FindStringSubmatchIndex would, unless it cannot decide.
func (b *backtracker) find(text string, spans []int) (found, decided bool) {
	const longestText, stepsPerByte = 16 << 10, 64
	if len(text) > longestText {
		return false, false
	}
	for i := range spans {
		spans[i] = -1
	}
	steps, anchored := stepsPerByte*len(text)+2*len(b.program.Inst), b.program.StartCond()&syntax.EmptyBeginText != 0
	for start := 0; ; {
		spans[0] = start
		if found, steps = b.try(text, spans, steps); found || steps <= 0 || anchored || start == len(text) {
			return found, steps > 0
		}
		_, size := utf8.DecodeRuneInString(text[start:])
		start += size
	}
}

// try looks for a match that starts at spans[0]. If it has steps left and finds none, spans are as they were.
func (b *backtracker) try(text string, spans []int, steps int) (found bool, stepsLeft int) {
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
				spans[1] = at
				return true, steps
			case syntax.InstFail:
				ok = false
			case syntax.InstNop:
			default:
				if c := byteAt(text, at); c < utf8.RuneSelf {
					ok, at = c >= 0 && b.ascii[next][c>>6]>>(c&63)&1 != 0, at+1
				} else {
					r, size := utf8.DecodeRuneInString(text[at:])
					ok, at = instruction.MatchRune(r), at+size
				}
			}
			next = instruction.Out
		}
	}
	return false, steps
}

// byteAt is -1 outside the text. Line and word boundaries depend only on ASCII, so a byte serves for its character.
func byteAt(text string, at int) rune {
	if at < 0 || at >= len(text) {
		return -1
	}
	return rune(text[at])
}
