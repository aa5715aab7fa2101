package value

import (
	"fmt"
	"math"
	"strings"
	"unsafe"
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
	spaces    int // grows with white space, to tell which containers are compact
	items     []Value
	members   []Member
	unescaped []byte
	err       *SyntaxError

	// top starts the keys that have been learnt. within is where the next object's are, or nil.
	top                  place
	within               *place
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
	s.src, s.items, s.members, s.within = src, s.items[:0], s.members[:0], &s.top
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
	const spaces = 1<<' ' | 1<<'\n' | 1<<'\r' | 1<<'\t'
	for uint(i) < uint(len(src)) && src[i] <= ' ' && uint64(spaces)>>(src[i]&63)&1 != 0 {
		i++
	}
	return i
}

// token skips white space and returns the next byte, which is 0 at the end, and its position.
func (s *Scanner) token(i int) (byte, int) {
	for ; uint(i) < uint(len(s.src)); i++ {
		if c := s.src[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c, i
		}
		s.spaces++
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
		return s.string(i + 1)
	case '{':
		return s.object(i)
	case '[':
		return s.array(i)
	case 't':
		if strings.HasPrefix(s.src[i:], "true") {
			return Bool(true), i + len("true")
		}
		return s.misspelled(i, "true")
	case 'f':
		if strings.HasPrefix(s.src[i:], "false") {
			return Bool(false), i + len("false")
		}
		return s.misspelled(i, "false")
	case 'n':
		if strings.HasPrefix(s.src[i:], "null") {
			return Null, i + len("null")
		}
		return s.misspelled(i, "null")
	default:
		return s.number(i)
	}
}

// misspelled reports text that starts like a word and is not that.
func (s *Scanner) misspelled(i int, word string) (Value, int) {
	for k := 0; byteAt(s.src, i) == word[k]; k++ {
		i++
	}
	return Value{}, s.fail(i, "expected a value")
}

// withinLimits checks the limits on the way into a container, or further along a long one.
func (s *Scanner) withinLimits() bool {
	const pendingBytes = 32 // of a child that waits for its container to close
	return s.depthLeft >= 0 && (s.MaxIndexBytes == 0 || s.Arena.Used+pendingBytes*(len(s.items)+len(s.members)) <= s.MaxIndexBytes)
}

func (s *Scanner) refuse(at int) int {
	s.err = &SyntaxError{Offset: at, Limit: true, Cause: "the record holds more values than fit in limits.max_value_size"}
	if s.depthLeft < 0 {
		s.err.Cause = "the record nests deeper than limits.max_depth"
	}
	return failed
}

// limitCheckEvery is how many children a container gains between checks of the limits.
const limitCheckEvery = 1024

func (s *Scanner) object(start int) (Value, int) {
	base, spaces, outer := len(s.members), s.spaces, s.within
	if s.depthLeft--; !s.withinLimits() {
		return Value{}, s.refuse(start)
	}
	// at is nil once a key has not been known.
	src, at, i := s.src, outer, start+1
	for {
		var known *knownKey
		var name string
		if at != nil && at.first != nil && at.first.isAt(src, i) {
			known = at.first
			name, i, s.spaces = known.name, i+len(known.spelled), s.spaces+known.spaces
		} else if byteAt(src, i) == '}' {
			break
		} else if name, known, i = s.nextKey(at, i, base); i == failed {
			return Value{}, failed
		} else if i < failed {
			i = closedAt(i)
			break
		}
		var v Value
		switch c := byteAt(src, i); {
		case c == '"':
			if end := plainRun(src, i+1); byteAt(src, end) == '"' {
				v, i = String(src[i+1:end]), end+1
			} else {
				v, i = s.unusualString(i+1, end)
			}
		case c-'0' <= 9:
			v, i = s.number(i)
		default:
			if s.within = nil; known != nil {
				s.within = &known.inner
			}
			v, i = s.value(i)
		}
		if i == failed {
			return Value{}, failed
		}
		if at = nil; known != nil {
			at = &known.next
		}
		if s.members = append(s.members, Member{name, v}); len(s.members)%limitCheckEvery == 0 && !s.withinLimits() {
			return Value{}, s.refuse(i)
		}
	}
	n := len(s.members) - base
	members := s.Arena.Members(n + 1)
	copy(members, s.members[base:])
	members[n] = Member{Key: s.src[start : i+1]}
	s.members, s.within = s.members[:base], outer
	object := Object(members[:n])
	if at != nil {
		members[n].Value.ptr, object.n = unsafe.Pointer(&at.shape), object.n|flagDistinct|flagShaped
	}
	return s.leave(object, spaces), i + 1
}

// closedAt turns the position of a closing brace into what nextKey returns for it, and back.
func closedAt(i int) int { return failed - 1 - i }

// nextKey scans from the end of a value, or from within the brace, to the next value. base is the object's first member.
func (s *Scanner) nextKey(at *place, from, base int) (name string, known *knownKey, end int) {
	spaces, tried := s.spaces, mostInOnePlace
	c, i := s.token(from)
	if c == '}' {
		return "", nil, closedAt(i)
	}
	if at != nil {
		if known, tried = at.recall(s.src, from); known != nil {
			s.spaces += known.spaces
			return known.name, known, from + len(known.spelled)
		}
	}
	if len(s.members) > base {
		if c != ',' {
			return "", nil, s.fail(i, "expected ',' or '}'")
		}
		c, i = s.token(i + 1)
	}
	if c != '"' {
		return "", nil, s.fail(i, "expected a key in double quotes")
	}
	key, i := s.string(i + 1)
	if name = key.text(); i == failed {
		return "", nil, failed
	} else if c, i = s.token(i); c != ':' {
		return "", nil, s.fail(i, "expected ':' after the key")
	}
	if _, i = s.token(i + 1); tried < mostInOnePlace {
		known = s.learn(at, name, s.src[from:i], s.spaces != spaces, s.members[base:])
	}
	return name, known, i
}

func (s *Scanner) array(start int) (Value, int) {
	base, spaces := len(s.items), s.spaces
	if s.depthLeft--; !s.withinLimits() {
		return Value{}, s.refuse(start)
	}
	c, i := s.token(start + 1)
	for more := c != ']'; more; {
		var item Value
		if item, i = s.value(i); i == failed {
			return Value{}, failed
		}
		s.items = append(s.items, item)
		if len(s.items)%limitCheckEvery == 0 && !s.withinLimits() {
			return Value{}, s.refuse(i)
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
	if byteAt(src, i) == '-' {
		i++
	}
	first := i
	var whole uint64
	for count := 8; count == 8; i += count {
		w := word(src, i)
		count = leadingDigits(w)
		whole = whole*scales[count] + digitsValue(w, count)
	}
	switch {
	case i == first:
		return Value{}, s.fail(i, "expected a value")
	case src[first] == '0' && i > first+1:
		return Value{}, s.fail(first+1, "a number may not start with 0")
	}
	end := i
	if byteAt(src, end) == '.' {
		end = s.digits(end + 1)
	}
	if byteAt(src, end)|0x20 == 'e' {
		if end++; byteAt(src, end) == '+' || byteAt(src, end) == '-' {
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
	for byteAt(s.src, i)-'0' <= 9 {
		i++
	}
	if i == start {
		return s.fail(i, "expected a digit")
	}
	return i
}
