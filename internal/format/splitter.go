package format

import (
	"bufio"
	"bytes"
	"errors"
	"io"

	"golang.org/x/text/transform"

	"streamer/internal/config"
	"streamer/internal/value"
)

// blockSize is how much of a file is read at a time, unless a record needs more.
const blockSize = 512 << 10

// splitter cuts text into messages of one record each, so that a bad one costs no other.
type splitter struct {
	codec      *Codec
	layout     Layout
	columns    *Columns
	keepArrays bool
	scanner    value.Scanner
	dialect    dialect

	raw  *bufio.Reader
	text io.Reader
	// opened says that the first lines have been looked at; carriageReturns, that they end in those alone.
	opened, carriageReturns bool
	// pending is read but not yet cut. Bytes before it belong to messages and are never written again.
	pending []byte
	ended   bool

	line   int64 // of pending's start
	column int
	out    []Message

	array    arrayState
	skipping bool // over the rest of a record that is too large
	broken   brokenValue
}

func (c *Codec) newSplitter(raw *bufio.Reader, format config.Format, options FileOptions) *splitter {
	return &splitter{
		codec: c, layout: Layout{Format: format, piece: true}, columns: options.Columns, keepArrays: options.KeepArrays,
		scanner: c.newScanner(), dialect: dialect{separator: config.Separators[format], format: format},
		raw: raw, text: transform.NewReader(raw, c.toUTF8()), line: 1,
	}
}

func (s *splitter) next() (Layout, []Message, error) {
	s.out = make([]Message, 0, len(s.out)+len(s.out)/8)
	for {
		err := s.open()
		for more := s.opened && err == nil; more && len(s.pending) > 0 && len(s.out) < maxMessagesAtOnce; {
			more = s.cut()
		}
		switch {
		case err != nil:
		case len(s.out) > 0:
			return s.layout, s.out, nil
		case s.ended && s.array != outsideArray:
			s.array = outsideArray
			s.emit(0, errors.New("invalid JSON: the file ends before its array does, so it may have been cut short"))
		case s.ended:
			err = io.EOF
		case s.opened && len(s.pending) > int(s.codec.limits.MaxRecordSize)+len("\r\n"):
			s.refuseOversize()
		default:
			err = s.fill()
		}
		if err != nil {
			return s.layout, nil, err
		}
	}
}

// open looks at the first lines, once there are enough of them.
func (s *splitter) open() error {
	_, isCSV := config.Separators[s.layout.Format]
	isCSV = isCSV && s.layout.Format != config.W3C
	wanted := 1
	if isCSV {
		wanted = 2 * openingRows
	}
	if s.opened || s.layout.Format != config.JSON && !s.ended && len(s.pending) < blockSize && bytes.Count(s.pending, []byte("\n")) < wanted {
		return nil
	}
	s.opened, s.carriageReturns = true, s.layout.Format != config.JSON && !bytes.Contains(s.pending, []byte("\n"))
	if s.carriageReturns = s.carriageReturns && bytes.Contains(s.pending, []byte("\r")); s.carriageReturns { // as Excel's "CSV (Macintosh)" has
		toLineFeeds(s.pending)
	}
	if isCSV {
		return s.openCSV()
	}
	return nil
}

func toLineFeeds(text []byte) {
	for i, c := range text {
		if c == '\r' {
			text[i] = '\n'
		}
	}
}

const maxMessagesAtOnce = 4096

// cut takes something off pending, or returns false if it needs more input.
func (s *splitter) cut() bool {
	switch {
	case s.skipping:
		return s.skipOversize()
	case s.layout.Format == config.JSON:
		return s.cutJSON()
	case s.layout.Format != config.Text:
		return s.cutCSV()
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
func (s *splitter) lineEnd(from int) (end int, known bool) {
	if i := bytes.IndexByte(s.pending[from:], '\n'); i >= 0 {
		return from + i, true
	}
	return len(s.pending), s.ended
}

func (s *splitter) emit(size int, refused error) {
	s.out = append(s.out, Message{Value: s.pending[:size:size], Line: s.line, Refused: refused})
	s.advance(size)
}

func (s *splitter) advance(size int) {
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
func (s *splitter) fill() error {
	atLeast := len(s.pending) + 1
	if len(s.pending) > blockSize/8 {
		atLeast = min(2*len(s.pending), int(s.codec.limits.MaxRecordSize)+blockSize)
	}
	if cap(s.pending) < atLeast {
		s.pending = append(make([]byte, 0, max(s.raw.Size(), atLeast)), s.pending...)
	}
	for len(s.pending) < atLeast || len(s.pending) < cap(s.pending) && s.raw.Buffered() > 0 {
		n, err := s.text.Read(s.pending[len(s.pending):cap(s.pending)])
		if s.pending = s.pending[:len(s.pending)+n]; s.carriageReturns {
			toLineFeeds(s.pending[len(s.pending)-n:])
		}
		if s.ended = errors.Is(err, io.EOF); s.ended {
			break
		} else if err != nil {
			return err
		}
	}
	return nil
}

// refuseOversize gives a failure without the record's bytes, which stay in the file.
func (s *splitter) refuseOversize() {
	s.emit(0, errTooLarge(s.codec.limits.MaxRecordSize))
	s.skipping, s.broken = true, s.startBroken()
}

func (s *splitter) skipOversize() bool {
	end, found := s.lineEnd(0)
	if s.layout.Format == config.JSON {
		end, found = s.broken.end(s.pending, s.ended)
	}
	s.advance(end)
	s.skipping = !found
	return found
}
