package value

import (
	"fmt"
	"math"
)

// SyntaxError says where and why text was refused. It quotes none of the text.
type SyntaxError struct {
	Offset int
	Cause  string
	// Truncated says that the text is valid as far as it goes.
	Truncated bool
	// Limit says that the text was refused for its size or depth, not its syntax.
	Limit bool
}

func (e *SyntaxError) Error() string {
	if e.Limit {
		return e.Cause
	}
	return fmt.Sprintf("invalid JSON at byte %d: %s", e.Offset+1, e.Cause)
}

// DeepestNesting is the most that MaxDepth can be.
const DeepestNesting = 10_000

// Scanner validates JSON strictly (RFC 8259, in UTF-8) and indexes it. Strings
// and numbers view the input; only strings with escapes are copied.
type Scanner struct {
	Arena *Arena
	// MaxDepth bounds nesting; zero means DeepestNesting.
	MaxDepth int
	// MaxIndexBytes bounds Arena.Used; zero means no bound.
	MaxIndexBytes int

	src       string
	depthLeft int
	spaces    int // runs of white space seen, to tell which containers are compact
	items     []Value
	members   []Member
	unescaped []byte
	err       *SyntaxError

	// firstKey starts the keys that have been learnt. within is where the next object's are, or nil.
	firstKey             *knownKey
	within               **knownKey
	knownKeys, unlearned int
}

// failed is returned in place of a position once s.err is set.
const failed = -1

// Parse scans src, which must hold exactly one value.
func (s *Scanner) Parse(src string) (Value, error) {
	v, end, err := s.Next(src, 0)
	if err != nil {
		return Value{}, err
	}
	if end = SkipSpace(src, end); end < len(src) {
		return Value{}, &SyntaxError{Offset: end, Cause: "text follows the value"}
	}
	return v, nil
}

// Next scans the value that starts at or after src[from] and returns the position after it.
func (s *Scanner) Next(src string, from int) (Value, int, *SyntaxError) {
	s.src, s.items, s.members, s.within = src, s.items[:0], s.members[:0], &s.firstKey
	if s.depthLeft = s.MaxDepth; s.MaxDepth == 0 {
		s.depthLeft = DeepestNesting
	}
	v, end := s.value(from)
	if end == failed {
		return Value{}, 0, s.err
	}
	return v, end, nil
}

// Release lets go of the last input, and of the room that a large one took.
func (s *Scanner) Release() {
	s.src, s.items, s.members, s.unescaped = "", nil, nil, nil
	s.Arena.Release()
}

// SkipSpace returns the first position from i on that is not JSON white space.
func SkipSpace(src string, i int) int {
	for i < len(src) && (src[i] == ' ' || src[i] == '\n' || src[i] == '\r' || src[i] == '\t') {
		i++
	}
	return i
}

// token skips white space and returns the next byte, which is 0 at the end, and its position.
func (s *Scanner) token(i int) (byte, int) {
	if uint(i) < uint(len(s.src)) && s.src[i] > ' ' {
		return s.src[i], i
	}
	return s.tokenAfterSpace(i)
}

func (s *Scanner) tokenAfterSpace(i int) (byte, int) {
	s.spaces++
	if i = SkipSpace(s.src, i); i < len(s.src) {
		return s.src[i], i
	}
	return 0, i
}

func (s *Scanner) fail(at int, cause string) int {
	s.err = &SyntaxError{Offset: at, Cause: cause}
	if at >= len(s.src) {
		s.err = &SyntaxError{Offset: len(s.src), Cause: "the text ends in the middle of a value", Truncated: true}
	}
	return failed
}

func (s *Scanner) value(i int) (Value, int) {
	c, i := s.token(i)
	switch c {
	case '"':
		text, end := s.string(i + 1)
		return String(text), end
	case '{':
		return s.object(i)
	case '[':
		return s.array(i)
	case 't':
		return Bool(true), s.literal(i, "true")
	case 'f':
		return Bool(false), s.literal(i, "false")
	case 'n':
		return Value{}, s.literal(i, "null")
	default:
		return s.number(i)
	}
}

func (s *Scanner) literal(i int, word string) int {
	for k := range len(word) {
		if i+k >= len(s.src) || s.src[i+k] != word[k] {
			return s.fail(i+k, "expected a value")
		}
	}
	return i + len(word)
}

// withinLimits checks the limits on the way into a container, or further along a long one.
func (s *Scanner) withinLimits(at int) bool {
	const pendingBytes = 32 // of a child that waits for its container to close
	switch {
	case s.depthLeft < 0:
		s.err = &SyntaxError{Offset: at, Limit: true, Cause: "the record nests deeper than limits.max_depth"}
	case s.MaxIndexBytes > 0 && s.Arena.Used+pendingBytes*(len(s.items)+len(s.members)) > s.MaxIndexBytes:
		s.err = &SyntaxError{Offset: at, Limit: true, Cause: "the record holds more values than fit in limits.max_value_size"}
	default:
		return true
	}
	return false
}

// limitCheckEvery is how many children a container gains between checks of the limits.
const limitCheckEvery = 1024

func (s *Scanner) object(start int) (Value, int) {
	src, base, spaces := s.src, len(s.members), s.spaces
	if s.depthLeft--; !s.withinLimits(start) {
		return Value{}, failed
	}
	c, i := s.token(start + 1)
	outer, place := s.within, s.within
	for more := c != '}'; more; {
		if c != '"' {
			return Value{}, s.fail(i, "expected a key in double quotes")
		}
		var m Member
		var known *knownKey
		if place != nil {
			known = *place
		}
		if from := i + 1; known != nil && known.isAt(src, from) {
			m.Key, i = known.name, from+len(known.spelled)
		} else {
			if m.Key, i = s.key(from); i == failed {
				return Value{}, failed
			} else if known = nil; place != nil && src[i-2] == '"' { // white space must be counted each time
				known = s.learn(place, m.Key, src[from:i], s.members[base:])
			}
		}
		var inner **knownKey
		if place = nil; known != nil {
			place, inner = &known.next, &known.inner
		}
		// Plain strings are most of a record, so they have a short way.
		if i < len(src) && src[i] == '"' {
			if end := plainRun(src, i+1); end < len(src) && src[end] == '"' {
				m.Value, i = String(src[i+1:end]), end+1
			} else {
				text, end := s.unusualString(i+1, end)
				m.Value, i = String(text), end
			}
		} else {
			s.within = inner
			m.Value, i = s.value(i)
		}
		if i == failed {
			return Value{}, failed
		}
		s.members = append(s.members, m)
		if i+1 < len(src) && src[i] == ',' && src[i+1] == '"' && len(s.members)%limitCheckEvery != 0 {
			i++
			continue
		}
		if len(s.members)%limitCheckEvery == 0 && !s.withinLimits(i) {
			return Value{}, failed
		}
		switch c, i = s.token(i); c {
		case ',':
			c, i = s.token(i + 1)
		case '}':
			more = false
		default:
			return Value{}, s.fail(i, "expected ',' or '}'")
		}
	}
	n := len(s.members) - base
	members := s.Arena.Members(n + 1)
	copy(members, s.members[base:])
	members[n] = Member{Key: s.src[start : i+1]}
	s.members, s.within = s.members[:base], outer
	if place != nil {
		return s.leave(Distinct(members[:n]), spaces), i + 1
	}
	return s.leave(Object(members[:n]), spaces), i + 1
}

// key scans from just after a key's opening quote to just after its colon.
func (s *Scanner) key(start int) (string, int) {
	if src, end := s.src, plainRun(s.src, start); end+1 < len(src) && src[end] == '"' && src[end+1] == ':' {
		return src[start:end], end + 2
	}
	key, i := s.string(start)
	if i == failed {
		return "", failed
	}
	c, i := s.token(i)
	if c != ':' {
		return "", s.fail(i, "expected ':' after the key")
	}
	return key, i + 1
}

func (s *Scanner) array(start int) (Value, int) {
	base, spaces := len(s.items), s.spaces
	if s.depthLeft--; !s.withinLimits(start) {
		return Value{}, failed
	}
	c, i := s.token(start + 1)
	for more := c != ']'; more; {
		var item Value
		if item, i = s.value(i); i == failed {
			return Value{}, failed
		}
		s.items = append(s.items, item)
		if len(s.items)%limitCheckEvery == 0 && !s.withinLimits(i) {
			return Value{}, failed
		}
		switch c, i = s.token(i); c {
		case ',':
			i++
		case ']':
			more = false
		default:
			return Value{}, s.fail(i, "expected ',' or ']'")
		}
	}
	n := len(s.items) - base
	items := s.Arena.Values(n + 1)
	copy(items, s.items[base:])
	items[n] = String(s.src[start : i+1])
	s.items = s.items[:base]
	return s.leave(Array(items[:n]), spaces), i + 1
}

func (s *Scanner) leave(container Value, spacesBefore int) Value {
	s.depthLeft++
	if container.n |= flagScanned; s.spaces == spacesBefore {
		container.n |= flagCompact
	}
	return container
}

func (s *Scanner) number(start int) (Value, int) {
	src, i := s.src, start
	if i < len(src) && src[i] == '-' {
		i++
	}
	first := i
	var whole uint64
	for ; i < len(src) && src[i]-'0' <= 9; i++ {
		whole = whole*10 + uint64(src[i]-'0')
	}
	switch {
	case i == first:
		return Value{}, s.fail(i, "expected a value")
	case src[first] == '0' && i > first+1:
		return Value{}, s.fail(first+1, "a number may not start with 0")
	}
	end := i
	if end < len(src) && src[end] == '.' {
		end = s.digits(end + 1)
	}
	if end != failed && end < len(src) && src[end]|0x20 == 'e' {
		if end++; end < len(src) && (src[end] == '+' || src[end] == '-') {
			end++
		}
		end = s.digits(end)
	}
	switch {
	case end == failed:
		return Value{}, failed
	case end != i || i-first > 19 || whole == 0 || whole > math.MaxInt64:
		// Zero stays text because gojq negates the text "0" to "-0", and the integer to 0.
		return Digits(src[start:end]), end
	case first > start:
		return Int(-int64(whole)), end
	default:
		return Int(int64(whole)), end
	}
}

func (s *Scanner) digits(start int) int {
	i := start
	for i < len(s.src) && s.src[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fail(i, "expected a digit")
	}
	return i
}
