package format

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"streamer/internal/config"
	"streamer/internal/value"
)

// UTF8 returns the text of r without a byte-order mark, converted if the mark says UTF-16.
func UTF8(r io.Reader) io.Reader { return transform.NewReader(r, unicode.BOMOverride(transform.Nop)) }

// blockSize is how much of a file is read at a time, unless a record needs more.
const blockSize = 512 << 10

// Splitter cuts a file of any size into messages of one record each, so that
// they can be decoded in parallel and a bad one costs no other.
type Splitter struct {
	format  config.Format
	maxSize config.Size
	scanner value.Scanner

	raw  *bufio.Reader
	text io.Reader
	// pending is read but not yet cut. Bytes before it belong to messages and are never written again.
	pending []byte
	ended   bool

	line    int64 // of pending's start
	column  int
	records int64
	out     []Message

	array    arrayState
	skipping bool // over the rest of a record that is too large
	broken   brokenValue
}

// NewSplitter returns a Splitter that reads r.
func NewSplitter(r io.Reader, format config.Format, limits config.Limits) *Splitter {
	raw := bufio.NewReaderSize(r, blockSize)
	return &Splitter{format: format, maxSize: limits.MaxRecordSize, scanner: newScanner(limits), raw: raw, text: UTF8(raw), line: 1}
}

// Next returns the next messages, or io.EOF. It waits for input only when it has none to give.
func (s *Splitter) Next() ([]Message, error) {
	s.out = make([]Message, 0, len(s.out)+len(s.out)/8)
	for {
		for more := true; more && len(s.pending) > 0 && len(s.out) < maxMessagesAtOnce; {
			more = s.cut()
		}
		switch {
		case len(s.out) > 0:
			return s.out, nil
		case s.ended && s.array != outsideArray:
			s.array = outsideArray
			s.emit(0, errors.New("invalid JSON: the file ends before its array does, so it may have been cut short"))
		case s.ended:
			return nil, io.EOF
		case len(s.pending) > int(s.maxSize)+len("\r\n"):
			s.refuseOversize()
		default:
			if err := s.fill(); err != nil {
				return nil, err
			}
		}
	}
}

const maxMessagesAtOnce = 4096

// cut takes something off pending, or returns false if it needs more input.
func (s *Splitter) cut() bool {
	switch {
	case s.skipping:
		return s.skipOversize()
	case s.format == config.JSON:
		return s.cutJSON()
	}
	end, ok := s.lineEnd(0)
	if !ok {
		return false
	}
	if len(bytes.TrimSuffix(s.pending[:end], []byte("\r"))) > 0 {
		s.emit(end, nil)
		end = 0
	}
	s.advance(min(end+1, len(s.pending)))
	return true
}

// lineEnd finds the end of the line that holds pending[from].
func (s *Splitter) lineEnd(from int) (end int, known bool) {
	if i := bytes.IndexByte(s.pending[from:], '\n'); i >= 0 {
		return from + i, true
	}
	return len(s.pending), s.ended
}

func (s *Splitter) emit(size int, refused error) {
	s.out = append(s.out, Message{Value: s.pending[:size:size], Offset: s.records, Line: s.line, Refused: refused})
	s.records++
	s.advance(size)
}

func (s *Splitter) advance(size int) {
	passed := s.pending[:size]
	if lines := bytes.Count(passed, []byte("\n")); lines > 0 {
		s.line += int64(lines)
		s.column = size - 1 - bytes.LastIndexByte(passed, '\n')
	} else {
		s.column += size
	}
	s.pending = s.pending[size:]
}

// fill reads what is at hand. A long record at least doubles, so that it is not scanned again and again.
func (s *Splitter) fill() error {
	atLeast := len(s.pending) + 1
	if len(s.pending) > blockSize/8 {
		atLeast = min(2*len(s.pending), int(s.maxSize)+blockSize)
	}
	if cap(s.pending) < atLeast {
		s.pending = append(make([]byte, 0, max(blockSize, atLeast)), s.pending...)
	}
	for len(s.pending) < atLeast || len(s.pending) < cap(s.pending) && s.raw.Buffered() > 0 {
		n, err := s.text.Read(s.pending[len(s.pending):cap(s.pending)])
		s.pending = s.pending[:len(s.pending)+n]
		if s.ended = errors.Is(err, io.EOF); s.ended {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// refuseOversize gives a failure without the record's bytes, which stay in the file.
func (s *Splitter) refuseOversize() {
	s.emit(0, errTooLarge(s.maxSize))
	s.skipping, s.broken = true, s.startBroken()
}

func (s *Splitter) skipOversize() bool {
	end, found := s.lineEnd(0)
	if s.format == config.JSON {
		end, found = s.broken.end(s.pending, s.ended)
	}
	s.advance(end)
	s.skipping = !found
	return found
}
