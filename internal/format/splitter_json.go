package format

import (
	"bytes"
	"errors"
	"strings"

	"streamer/internal/value"
)

// arrayState is the splitter's place in a top-level array.
type arrayState uint8

const (
	outsideArray arrayState = iota
	beforeElement
	afterElement
)

func (s *splitter) cutJSON() bool {
	text := value.View(s.pending)
	if start := value.SkipSpace(text, 0); start > 0 {
		s.advance(start)
		return true
	}
	if s.array != outsideArray {
		return s.cutInArray()
	}
	if size := objectLine(s.pending); size > 0 {
		s.emit(size, nil)
		return true
	}
	opensArray := text[0] == '[' && !s.keepArrays
	opensObjects := opensArray && bytes.HasPrefix(s.pending[value.SkipSpace(text, 1):], []byte("{"))
	var end int
	var err *value.SyntaxError
	if !opensObjects {
		s.scanner.Arena.Reset()
		_, end, err = s.scanner.Next(text, 0)
	}
	// A line such as "[INFO] started" is a bad line, not an array.
	if opensArray && (err == nil || err.Truncated && len(text) >= blockSize/2) {
		s.array = beforeElement
		s.advance(1)
		return true
	}
	if err == nil {
		rest := bytes.TrimLeft(s.pending[end:], " \t\r")
		switch {
		case len(rest) == 0 && !s.ended:
			return false
		case len(rest) == 0, rest[0] == '\n', text[0] == '{' && (rest[0] == '{' || rest[0] == '['):
			s.emit(end, nil)
			return true
		}
		err = &value.SyntaxError{Offset: end, Cause: "text follows the value"}
	}
	return s.cutBroken(err)
}

// objectLine returns the size of the first line if it must be one object or a
// bad line, and else 0. It spares JSON lines from being scanned twice.
func objectLine(pending []byte) int {
	end := bytes.IndexByte(pending, '\n')
	// Inside a JSON value, } is never followed by {.
	if end < 0 || end+1 == len(pending) || pending[0] != '{' || pending[end+1] != '{' {
		return 0
	}
	for rest := value.View(pending[:end]); ; {
		i := strings.IndexByte(rest, '}')
		if i < 0 {
			return 0
		}
		closed := end - len(rest) + i + 1
		if rest = rest[value.SkipSpace(rest, i+1):]; rest == "" {
			return closed
		} else if rest[0] == '{' || rest[0] == '[' { // perhaps a second value
			return 0
		}
	}
}

func (s *splitter) cutInArray() bool {
	switch c := s.pending[0]; {
	case c == ']':
		s.array = outsideArray
		s.advance(1)
	case c == ',':
		s.array = beforeElement
		s.advance(1)
	case c == '[' && s.array == afterElement:
		s.array = outsideArray
		s.emit(0, errors.New("invalid JSON: the array before this one is not closed, so it may have been cut short"))
	default:
		s.scanner.Arena.Reset()
		text := value.View(s.pending)
		v, end, err := s.scanner.Next(text, 0)
		if err == nil && v.Kind() < value.KindArray { // a scalar must be seen to end
			if next := value.SkipSpace(text, end); next == len(text) && !s.ended {
				return false
			} else if next == len(text) || text[next] != ',' && text[next] != ']' {
				err = &value.SyntaxError{Offset: next, Cause: "expected ',' or ']'"}
			}
		}
		if err != nil {
			return s.cutBroken(err)
		}
		s.array = afterElement
		s.emit(end, nil)
	}
	return true
}

// cutBroken makes one failure of the value that starts pending.
func (s *splitter) cutBroken(err *value.SyntaxError) bool {
	if err.Truncated && !s.ended {
		return false
	}
	broken := s.startBroken()
	end, found := broken.end(s.pending, s.ended)
	if !found {
		return false
	}
	piece := bytes.TrimRight(s.pending[:end], " \t\r\n")
	if err.Offset > len(piece) && !err.Limit {
		err = &value.SyntaxError{Offset: len(piece), Cause: "the text ends in the middle of a value"}
	}
	if s.array != outsideArray {
		s.array = afterElement
	}
	s.emit(len(piece), explain(piece, err))
	return true
}

// brokenValue finds the end of a value that cannot be scanned, so that no part
// of it is taken for a record. It is fed the text piece by piece.
type brokenValue struct {
	indent    int
	inArray   bool
	multiline bool

	started, inString, escaped bool
	depth                      int
}

func (s *splitter) startBroken() brokenValue {
	return brokenValue{indent: s.column, inArray: s.array != outsideArray, multiline: s.pending[0] == '{' || s.pending[0] == '['}
}

// end returns where the value ends; if that is not known yet, how much of text surely belongs to it.
func (b *brokenValue) end(text []byte, last bool) (end int, found bool) {
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\n':
			next := value.SkipSpace(value.View(text), i)
			if b.multiline && next == len(text) {
				return i, last
			}
			if !b.multiline || !b.continuesAt(text, next) {
				return i, true
			}
			i, b.inString, b.escaped = next-1, false, false
		case b.escaped:
			b.escaped = false
		case b.inString:
			b.inString, b.escaped = c != '"', c == '\\'
		case c == '"':
			b.inString = true
		case b.inArray && b.started && b.depth <= 0 && (c == ',' || c == ']'):
			return i, true
		case c == '{' || c == '[':
			b.depth++
		case c == '}' || c == ']':
			b.depth--
		}
		b.started = true
	}
	return len(text), last
}

// continuesAt reports whether the line whose first mark is text[at] is still inside the value.
func (b *brokenValue) continuesAt(text []byte, at int) bool {
	indent := at - 1 - bytes.LastIndexByte(text[:at], '\n')
	mayAlign := bytes.IndexByte([]byte(`}]",`), text[at]) >= 0
	return b.depth > 0 && (indent > b.indent || indent == b.indent && mayAlign)
}
