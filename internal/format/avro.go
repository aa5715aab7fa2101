package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"streamer/internal/value"
)

// avroReader takes Avro's binary encoding off the front of some bytes, which its values borrow.
// The library's generic values would cost several times what parsing JSON does, and take any amount of memory.
type avroReader struct {
	*builder
	data []byte
	// stopped is a fault after which the record's end is unknown. All that is read then is zero.
	stopped error
}

var (
	errAvroEnds     = errors.New("it ends too soon")
	errAvroNumber   = errors.New("a number is out of range")
	errAvroLeftOver = errors.New("bytes are left over")
)

func (r *avroReader) stop(err error) value.Value {
	if r.data = nil; r.stopped == nil {
		r.stopped = err
	}
	return value.Null
}

// cause words the fault that stopped the reader, unless it is a limit.
func (r *avroReader) cause(problem string) error {
	if errors.Is(r.stopped, errTooManyValues) || errors.Is(r.stopped, errTooDeep) {
		return r.stopped
	}
	return fmt.Errorf(problem, r.stopped)
}

func (r *avroReader) long() int64 {
	n, size := binary.Varint(r.data)
	switch {
	case size > 0:
		r.data = r.data[size:]
	case size == 0:
		r.stop(errAvroEnds)
	default:
		r.stop(errAvroNumber)
	}
	return n
}

func (r *avroReader) between(least, most int64) int64 {
	n := r.long()
	if n < least || n > most {
		r.stop(errAvroNumber)
		return 0
	}
	return n
}

func (r *avroReader) int() int64 { return r.between(math.MinInt32, math.MaxInt32) }

func (r *avroReader) take(size int64) (taken []byte) {
	if size < 0 || size > int64(len(r.data)) {
		r.stop(errAvroEnds)
		return nil
	}
	taken, r.data = r.data[:size], r.data[size:]
	return taken
}

func (r *avroReader) sized() []byte { return r.take(r.long()) }

// bits reads up to 8 bytes as a little-endian number.
func (r *avroReader) bits(size int64) uint64 {
	var word [8]byte
	copy(word[:], r.take(size))
	return binary.LittleEndian.Uint64(word[:])
}

// fits reports whether a container's next values may be built. One that is merely too deep is still read, to find its end.
func (r *avroReader) fits(count int64, depth int) bool {
	switch r.room(depth); {
	case !r.hasRoomFor(count):
		r.stop(errTooManyValues)
	case depth > value.DeepestNesting:
		r.stop(errTooDeep)
	}
	return r.stopped == nil
}

// avroBlocks reads the elements of an array or a map, which come in counted blocks.
func avroBlocks[T any](r *avroReader, depth int, allocate func(int) []T, element func() T) (all []T) {
	for {
		count := r.between(-math.MaxInt64, math.MaxInt64)
		if count < 0 {
			count = -count
			r.long() // the block's size
		}
		if !r.fits(count, depth) || count == 0 {
			return all
		}
		block := allocate(int(count))
		for i := 0; i < len(block) && r.stopped == nil; i++ {
			block[i] = element()
		}
		if all == nil {
			all = block
		} else {
			all = append(all, block...)
		}
	}
}

func avroArray(item avroType) avroType {
	return func(r *avroReader, depth int) value.Value {
		return value.Array(avroBlocks(r, depth, r.arena.Values, func() value.Value { return item(r, depth+1) }))
	}
}

func avroMap(item avroType) avroType {
	return func(r *avroReader, depth int) value.Value {
		members := avroBlocks(r, depth, r.arena.Members, func() value.Member {
			return value.Member{Key: r.text(value.View(r.sized())).Str(), Value: item(r, depth+1)}
		})
		if r.stopped != nil {
			return value.Null
		}
		return value.Distinct(r.arena.Sorted(value.Object(members)))
	}
}

func avroRecord(names []string, fields []avroType) avroType {
	sorted, slots := slices.Compact(slices.Sorted(slices.Values(names))), make([]int, len(names))
	shape := value.NewShape(sorted)
	for i, name := range names {
		slots[i], _ = slices.BinarySearch(sorted, name)
	}
	return func(r *avroReader, depth int) value.Value {
		if !r.fits(int64(len(fields)), depth) {
			return value.Null
		}
		record, members := r.arena.Shaped(shape)
		for i, field := range fields {
			members[slots[i]].Value = field(r, depth+1)
		}
		return record
	}
}

// avroChoice is a union or an enum.
func avroChoice(choices []avroType) avroType {
	return func(r *avroReader, depth int) value.Value {
		if i := r.between(0, int64(len(choices))-1); r.stopped == nil {
			return choices[i](r, depth)
		}
		return value.Null
	}
}

// bigDecimal reads a decimal that carries its own scale.
func (r *avroReader) bigDecimal() value.Value {
	inner := avroReader{data: r.sized()}
	unscaled, scale := inner.sized(), inner.int()
	if inner.stopped != nil || len(inner.data) > 0 {
		return r.stop(errors.New("a big-decimal is malformed"))
	}
	return r.decimal(unscaled, int(scale))
}

func (t avroType) decode(data []byte, b *builder) (value.Value, error) {
	r := &avroReader{builder: b, data: data}
	record, err := b.finish(t(r, 0))
	if len(r.data) > 0 {
		r.stop(errAvroLeftOver)
	}
	if r.stopped != nil {
		return value.Null, r.cause("the data does not fit its Avro schema (%w); is it the right schema, and is a registry's header expected?")
	}
	return record, err
}
