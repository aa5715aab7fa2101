package format

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"streamer/internal/value"
)

// protoType is what reading a message needs of its descriptor, which is slow to ask.
type protoType struct {
	name     string
	fields   []protoField
	byNumber map[protowire.Number]*protoField
	// mayBeWellKnown is for the packages that have types which stand for a time, a number or plain JSON.
	mayBeWellKnown bool
}

type protoField struct {
	name   string
	number protowire.Number
	index  int
	kind   protoreflect.Kind
	wire   protowire.Type

	isRepeated, isMap, isRequired bool
	// rivals are the other fields of its oneof.
	rivals []int
	// message is the type of a message, a group or a map's entries.
	message *protoType
	symbols map[int32]value.Value
	// unset is its value when it is not sent.
	unset value.Value
	// unsetIsEmpty says that it is then an empty message instead.
	unsetIsEmpty bool
}

// protoTypes is by full name.
type protoTypes map[protoreflect.FullName]*protoType

func (types protoTypes) addAll(messages protoreflect.MessageDescriptors) {
	for i := range messages.Len() {
		types.of(messages.Get(i))
		types.addAll(messages.Get(i).Messages())
	}
}

func (types protoTypes) of(message protoreflect.MessageDescriptor) *protoType {
	if known := types[message.FullName()]; known != nil {
		return known
	}
	t := &protoType{name: string(message.FullName()), fields: make([]protoField, message.Fields().Len()), byNumber: map[protowire.Number]*protoField{}}
	t.mayBeWellKnown = strings.HasPrefix(t.name, "google.") || strings.HasPrefix(t.name, "confluent.")
	types[message.FullName()] = t
	for i := range t.fields {
		t.fields[i] = types.field(message.Fields().Get(i))
		t.byNumber[t.fields[i].number] = &t.fields[i]
	}
	return t
}

// wireTypes lacks the kinds that are varints.
var wireTypes = map[protoreflect.Kind]protowire.Type{
	protoreflect.StringKind: protowire.BytesType, protoreflect.BytesKind: protowire.BytesType,
	protoreflect.MessageKind: protowire.BytesType, protoreflect.GroupKind: protowire.StartGroupType,
	protoreflect.FloatKind: protowire.Fixed32Type, protoreflect.Fixed32Kind: protowire.Fixed32Type, protoreflect.Sfixed32Kind: protowire.Fixed32Type,
	protoreflect.DoubleKind: protowire.Fixed64Type, protoreflect.Fixed64Kind: protowire.Fixed64Type, protoreflect.Sfixed64Kind: protowire.Fixed64Type,
}

func (types protoTypes) field(d protoreflect.FieldDescriptor) protoField {
	f := protoField{
		name: string(d.Name()), number: d.Number(), index: d.Index(), kind: d.Kind(), wire: wireTypes[d.Kind()],
		isRepeated: d.IsList() || d.IsMap(), isMap: d.IsMap(), isRequired: d.Cardinality() == protoreflect.Required,
	}
	if oneof := d.ContainingOneof(); oneof != nil {
		for i := range oneof.Fields().Len() {
			if other := oneof.Fields().Get(i).Index(); other != f.index {
				f.rivals = append(f.rivals, other)
			}
		}
	}
	if enum := d.Enum(); enum != nil && enum.FullName() != "google.protobuf.NullValue" {
		f.symbols = map[int32]value.Value{}
		for i := enum.Values().Len() - 1; i >= 0; i-- { // of aliases, the first counts
			f.symbols[int32(enum.Values().Get(i).Number())] = value.String(string(enum.Values().Get(i).Name()))
		}
	}
	if inMap := d.ContainingMessage().IsMapEntry(); d.Message() != nil {
		f.message, f.unsetIsEmpty = types.of(d.Message()), inMap
	} else if !f.isRepeated && (inMap || !d.HasPresence() || d.HasDefault()) {
		f.unset = f.defaultOf(d)
	}
	return f
}

func (f *protoField) defaultOf(d protoreflect.FieldDescriptor) value.Value {
	switch v := d.Default().Interface().(type) {
	case bool:
		return value.Bool(v)
	case string:
		return value.String(strings.ToValidUTF8(v, "\ufffd"))
	case []byte:
		return value.String(base64.StdEncoding.EncodeToString(v))
	case float32, float64:
		return value.Float(d.Default().Float())
	case uint32, uint64:
		return unsigned(d.Default().Uint())
	case protoreflect.EnumNumber:
		return f.numeric(uint64(v))
	default:
		return value.Int(d.Default().Int())
	}
}

// numeric returns the value that a varint or a fixed-size number stands for.
func (f *protoField) numeric(bits uint64) value.Value {
	switch f.kind {
	case protoreflect.BoolKind:
		return value.Bool(bits != 0)
	case protoreflect.Int32Kind, protoreflect.Sfixed32Kind:
		return value.Int(int64(int32(bits)))
	case protoreflect.Sint32Kind:
		return value.Int(protowire.DecodeZigZag(bits & math.MaxUint32))
	case protoreflect.Sint64Kind:
		return value.Int(protowire.DecodeZigZag(bits))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return value.Int(int64(uint32(bits)))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return unsigned(bits)
	case protoreflect.FloatKind:
		return value.Float(float64(math.Float32frombits(uint32(bits))))
	case protoreflect.DoubleKind:
		return value.Float(math.Float64frombits(bits))
	case protoreflect.EnumKind:
		if symbol, known := f.symbols[int32(bits)]; known || f.symbols == nil {
			return symbol
		}
		return value.Int(int64(int32(bits)))
	default:
		return value.Int(int64(bits))
	}
}

// wellKnown gives a message as what it stands for, if it is of such a type.
func (t *protoType) wellKnown(b *builder, members []value.Member) (value.Value, bool) {
	number := func(n protowire.Number) int64 {
		if field := t.byNumber[n]; field != nil {
			return members[field.index].Value.Number().Int
		}
		return 0
	}
	switch short := strings.TrimPrefix(t.name, "google.protobuf."); {
	case short == "Timestamp":
		return b.instant(time.Unix(number(1), number(2)), true), true
	case short == "Duration":
		const mostSeconds = 315_576_000_000
		seconds, nanos := number(1), number(2)
		if seconds < -mostSeconds || seconds > mostSeconds || nanos <= -1e9 || nanos >= 1e9 || cmp.Compare(seconds, 0)*cmp.Compare(nanos, 0) < 0 {
			b.fail(errors.New("a Duration is out of range, or its seconds and nanos differ in sign"))
		}
		return span(seconds, nanos), true
	case t.name == "google.type.Date":
		return value.String(fmt.Sprintf("%04d-%02d-%02d", number(1), number(2), number(3))), true
	case t.name == "google.type.TimeOfDay":
		return span(number(1)*3600+number(2)*60+number(3), number(4)), true
	case t.name == "confluent.type.Decimal" && len(t.fields) > 0 && t.fields[0].kind == protoreflect.BytesKind:
		unscaled, _ := base64.StdEncoding.DecodeString(members[0].Value.Str())
		return b.decimal(unscaled, int(number(3))), true
	case short == "Value":
		for _, member := range members {
			if !member.Value.IsNull() {
				return member.Value, true
			}
		}
		return value.Null, true
	case short != t.name && len(t.fields) == 1 && (short == "Struct" || strings.HasSuffix(short, "Value")):
		return members[0].Value, true
	default:
		return value.Null, false
	}
}
