package lookup

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"streamer/internal/value"
)

// address is a block's number above an offset in it.
type address uint32

const (
	offsetBits = 16
	blockSize  = 1 << offsetBits
	// mostBytes keeps the blocks well within what an address can number.
	mostBytes = 3 << 30
)

// store holds rows as bytes. A row is its time, its shape's number, and a cell for each of the shape's keys.
// A cell is a length above a kind, then the content.
type store struct {
	// blocks are only appended to. A row larger than blockSize has its own.
	blocks [][]byte
	// shapes has each list of keys once; shapeNumbers finds one by its keys as cells.
	shapes       [][]string
	shapeNumbers map[string]int
	size         int64
}

type cellKind uint8

const (
	cellText cellKind = iota
	cellDigits
	cellFloat // which JSON cannot always hold
	cellJSON
	cellKindBits = 2
)

// fork returns a store that can grow while s is being read.
func (s store) fork() store {
	s.blocks, s.shapes, s.shapeNumbers = slices.Clone(s.blocks), slices.Clip(s.shapes), maps.Clone(s.shapeNumbers)
	if last := len(s.blocks) - 1; last >= 0 && cap(s.blocks[last]) == blockSize {
		s.blocks[last] = append(make([]byte, 0, blockSize), s.blocks[last]...)
	}
	return s
}

func (s *store) put(data []byte) address {
	last := len(s.blocks) - 1
	if last < 0 || len(s.blocks[last])+len(data) > blockSize {
		s.blocks, last = append(s.blocks, make([]byte, 0, max(blockSize, len(data)))), last+1
		s.size += int64(cap(s.blocks[last]))
	}
	at := address(last<<offsetBits | len(s.blocks[last]))
	s.blocks[last] = append(s.blocks[last], data...)
	return at
}

func (s *store) from(at address) []byte { return s.blocks[at>>offsetBits][at%blockSize:] }

func appendCell(dst []byte, kind cellKind, content string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(content))<<cellKindBits|uint64(kind)), content...)
}

func cutCell(data []byte) (kind cellKind, content string, rest []byte) {
	head, start := binary.Uvarint(data)
	end := start + int(head>>cellKindBits)
	return cellKind(head % (1 << cellKindBits)), value.View(data[start:end]), data[end:]
}

func appendValue(dst []byte, v value.Value, arena *value.Arena) ([]byte, error) {
	const usualLength = 24
	if v.Kind() == value.KindString {
		return appendCell(dst, cellText, v.Str()), nil
	}
	scratch := arena.Bytes(usualLength)[:0]
	if f, ok := v.AsFloat(); ok {
		return appendCell(dst, cellFloat, value.View(binary.LittleEndian.AppendUint64(scratch, math.Float64bits(f)))), nil
	}
	text, err := value.Encoder{}.Append(scratch, v)
	if v.Kind() == value.KindNumber {
		return appendCell(dst, cellDigits, value.View(text)), err
	}
	return appendCell(dst, cellJSON, value.View(text)), err
}

// shapeOf returns the number of a list of keys, given as cells, and adds it if it is new.
func (s *store) shapeOf(cells []byte) int {
	const shapeBytes = 96
	if number, known := s.shapeNumbers[string(cells)]; known {
		return number
	}
	cells = slices.Clone(cells)
	var keys []string
	for rest := cells; len(rest) > 0; {
		var key string
		_, key, rest = cutCell(rest)
		keys = append(keys, key)
	}
	if s.shapeNumbers == nil {
		s.shapeNumbers = map[string]int{}
	}
	s.shapeNumbers[value.View(cells)], s.shapes = len(s.shapes), append(s.shapes, keys)
	s.size += shapeBytes + bytesOf(keys) + bytesOf(cells)
	return len(s.shapes) - 1
}

func (s *store) time(row address) int64 {
	micros, _ := binary.Varint(s.from(row))
	return micros
}

// open returns a row's keys, and the bytes from its first cell on.
func (s *store) open(row address) (keys []string, cells []byte) {
	data := s.from(row)
	_, timeLength := binary.Varint(data)
	shape, shapeLength := binary.Uvarint(data[timeLength:])
	return s.shapes[shape], data[timeLength+shapeLength:]
}

func (s *store) length(row address) int {
	keys, rest := s.open(row)
	for range keys {
		_, _, rest = cutCell(rest)
	}
	return len(s.from(row)) - len(rest)
}

// record returns a row as an object, whose text views the store.
func (s *store) record(row address, scanner *value.Scanner) value.Value {
	keys, cells := s.open(row)
	members := scanner.Arena.Members(len(keys))
	for i, key := range keys {
		kind, content, rest := cutCell(cells)
		switch members[i].Key = key; kind {
		case cellText:
			members[i].Value = value.String(content)
		case cellDigits:
			members[i].Value = value.Digits(content)
		case cellFloat:
			members[i].Value = value.Float(math.Float64frombits(binary.LittleEndian.Uint64([]byte(content))))
		default:
			members[i].Value, _ = scanner.Parse(content) // which appendValue wrote
		}
		cells = rest
	}
	return value.Object(members)
}
