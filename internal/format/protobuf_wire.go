package format

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"streamer/internal/value"
)

// protoSlot is what has been read of one field of a message.
type protoSlot struct {
	isSet bool
	value value.Value
	items []value.Value
	// content is a message's bytes. One that is sent in several pieces is their concatenation.
	content []byte
}

// malformedProto is a fault of the encoding, as opposed to a limit.
type malformedProto struct{ error }

// decode builds values straight from the bytes, which they borrow. The library's dynamic messages would cost several times as much.
func (t *protoType) decode(data []byte, b *builder) (value.Value, error) {
	record, err := b.finish(t.read(b, data, 0))
	if cause, isMalformed := errors.AsType[malformedProto](err); isMalformed {
		err = fmt.Errorf("the data is not a Protobuf %s (%w); is it the right type, and is a registry's header expected?", t.name, cause.error)
	}
	return record, err
}

var errProtoWire = malformedProto{errors.New("its encoding is invalid")}

func (t *protoType) read(b *builder, data []byte, depth int) value.Value {
	if !b.room(depth) {
		return value.Null
	} else if !b.hasRoomFor(int64(len(t.fields) + 1)) {
		return b.fail(errTooManyValues)
	}
	members, below := b.arena.Members(len(t.fields) + 1)[:len(t.fields)], len(b.slots)
	b.slots = slices.Grow(b.slots, len(t.fields))[:below+len(t.fields)]
	slots := b.slots[below:]
	unknown := t.fill(b, slots, data, depth)
	for i := range members {
		members[i] = value.Member{Key: t.fields[i].name, Value: t.fields[i].result(b, &slots[i], depth)}
	}
	clear(b.slots[below:]) // which are not slots, if a nested message has moved the stack
	if b.slots = b.slots[:below]; b.err != nil {
		return value.Null
	} else if t.mayBeWellKnown {
		if known, ok := t.wellKnown(b, members); ok {
			return known
		}
	}
	if len(unknown) > 0 { // from a newer schema
		members = append(members, value.Member{Key: "_unknown_fields", Value: b.bytes(unknown)})
	}
	return value.Object(members)
}

func (t *protoType) field(number protowire.Number) *protoField {
	if i := int(number) - 1; i < len(t.fields) && t.fields[i].number == number {
		return &t.fields[i]
	}
	return t.byNumber[number]
}

// fill returns the fields that the type lacks, or has with another encoding.
func (t *protoType) fill(b *builder, slots []protoSlot, data []byte, depth int) (unknown []byte) {
	for len(data) > 0 && b.err == nil {
		number, wire, start := protowire.ConsumeTag(data)
		if start < 0 || number > protowire.MaxValidNumber {
			b.fail(errProtoWire)
			break
		}
		var size int
		switch f := t.field(number); {
		case f != nil && wire == f.wire:
			for _, rival := range f.rivals {
				slots[rival] = protoSlot{}
			}
			size = f.take(b, &slots[f.index], data[start:], depth)
		case f != nil && wire == protowire.BytesType && f.isRepeated && f.message == nil:
			size = f.takePacked(b, &slots[f.index], data[start:])
		default:
			size = protowire.ConsumeFieldValue(number, wire, data[start:])
			unknown = append(unknown, data[:start+max(size, 0)]...)
		}
		if size < 0 {
			b.fail(errProtoWire)
			break
		}
		data = data[start+size:]
	}
	return unknown
}

// take reads one value, and returns its size, which is negative if it is malformed.
func (f *protoField) take(b *builder, slot *protoSlot, data []byte, depth int) int {
	var v value.Value
	bits, content, size := f.consume(data)
	switch slot.isSet = true; {
	case size < 0:
		return size
	case f.message != nil && !f.isRepeated && len(slot.content) == 0:
		slot.content = slices.Clip(content)
	case f.message != nil && !f.isRepeated:
		slot.content, b.arena.Used = append(slot.content, content...), b.arena.Used+len(content)
	case f.isMap:
		v = f.message.read(b, content, depth+1)
	case f.message != nil:
		v = f.message.read(b, content, depth+2)
	case f.kind == protoreflect.StringKind:
		v = b.text(value.View(content))
	case f.kind == protoreflect.BytesKind:
		v = b.bytes(content)
	default:
		v = f.numeric(bits)
	}
	if slot.value = v; f.isRepeated {
		slot.add(b, v)
	}
	return size
}

func (f *protoField) consume(data []byte) (bits uint64, content []byte, size int) {
	switch f.wire {
	case protowire.VarintType:
		bits, size = protowire.ConsumeVarint(data)
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(data)
	case protowire.Fixed64Type:
		bits, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var half uint32
		half, size = protowire.ConsumeFixed32(data)
		bits = uint64(half)
	default:
		content, size = protowire.ConsumeGroup(f.number, data)
	}
	return bits, content, size
}

func (f *protoField) takePacked(b *builder, slot *protoSlot, data []byte) int {
	packed, size := protowire.ConsumeBytes(data)
	for len(packed) > 0 && b.err == nil {
		taken := f.take(b, slot, packed, 0)
		if taken < 0 {
			return taken
		}
		packed = packed[taken:]
	}
	return size
}

func (s *protoSlot) add(b *builder, v value.Value) {
	if room := max(2*len(s.items), 4); len(s.items) == cap(s.items) {
		if !b.hasRoomFor(int64(room / 2)) { // a value takes half of what a member does
			b.fail(errTooManyValues)
			return
		}
		s.items = append(b.arena.Values(room)[:0], s.items...)
	}
	s.items = append(s.items, v)
}

func (f *protoField) result(b *builder, slot *protoSlot, depth int) value.Value {
	switch {
	case b.err != nil:
		return value.Null
	case f.isMap:
		return value.Distinct(b.arena.Sorted(b.entries(slot.items)))
	case f.isRepeated:
		return value.Array(slot.items)
	case f.message != nil && (slot.isSet || f.unsetIsEmpty):
		return f.message.read(b, slot.content, depth+1)
	case slot.isSet:
		return slot.value
	case f.isRequired:
		return b.fail(malformedProto{fmt.Errorf("the required field %s is not set", f.name)})
	default:
		return f.unset
	}
}
