package format

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	// A registry lets schemas import these without listing them.
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/timeofday"

	"streamer/internal/config"
	"streamer/internal/value"
)

// confluentImports declares what is needed of the two files that Confluent's registry has built in.
var confluentImports = map[string]string{
	"confluent/type/decimal.proto": `syntax = "proto3"; package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/meta.proto": `syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
		message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
		extend google.protobuf.FileOptions { Meta file_meta = 1088; }
		extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
		extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
		extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
		extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }`,
}

func compileProto(name string, files protocompile.Resolver) (protoreflect.FileDescriptor, error) {
	linked := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	builtIn := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(confluentImports)}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.CompositeResolver{files, builtIn, linked})}
	compiled, err := compiler.Compile(context.Background(), name)
	if err != nil {
		return nil, err
	}
	return compiled[0], nil
}

// loadProto looks for imports in the file's folder, and in each above it.
func loadProto(path, message string) (schema, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	var folders []string
	for folder := filepath.Dir(absolute); !slices.Contains(folders, folder); folder = filepath.Dir(folder) {
		folders = append(folders, folder)
	}
	file, err := compileProto(filepath.Base(path), protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
		if name == filepath.Base(path) {
			return (&protocompile.SourceResolver{}).FindFileByPath(absolute)
		}
		return (&protocompile.SourceResolver{ImportPaths: folders}).FindFileByPath(name)
	}))
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range file.Messages().Len() {
		m := file.Messages().Get(i)
		if names = append(names, string(m.Name())); message == names[i] || message == string(m.FullName()) || message == "" && file.Messages().Len() == 1 {
			return protoMessage{m}, nil
		}
	}
	return nil, fmt.Errorf("set message to the type in %s that the records have; %s", path, config.Suggest(message, names))
}

// parseRegisteredProto compiles sources by name, each as text or as a descriptor in base64.
func parseRegisteredProto(name string, sources map[string]string) (schema, error) {
	file, err := compileProto(name, protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		text, ok := sources[path]
		if !ok || strings.HasPrefix(path, "google/protobuf/") {
			return protocompile.SearchResult{}, protoregistry.NotFound
		}
		descriptor := new(descriptorpb.FileDescriptorProto)
		if data, err := base64.StdEncoding.DecodeString(text); err == nil && proto.Unmarshal(data, descriptor) == nil {
			descriptor.Name = &path
			nameForJSON(descriptor.MessageType)
			return protocompile.SearchResult{Proto: descriptor}, nil
		}
		return protocompile.SearchResult{Source: strings.NewReader(text)}, nil
	}))
	return protoFile{file}, err
}

// nameForJSON fills in what Python leaves out of a descriptor, and the compiler takes for a conflict.
func nameForJSON(messages []*descriptorpb.DescriptorProto) {
	for _, message := range messages {
		for _, field := range message.Field {
			field.JsonName = cmp.Or(field.JsonName, field.Name)
		}
		nameForJSON(message.NestedType)
	}
}

// protoFile decodes a registry's message, which starts by saying which of the file's types it has.
type protoFile struct{ file protoreflect.FileDescriptor }

func (p protoFile) decode(data []byte, b *builder) (value.Value, error) {
	const deepestType = 100
	path, data, err := new(sr.ConfluentHeader).DecodeIndex(data, deepestType)
	var message protoreflect.MessageDescriptor
	for types := p.file.Messages(); len(path) > 0 && path[0] >= 0 && path[0] < types.Len(); path = path[1:] {
		message = types.Get(path[0])
		types = message.Messages()
	}
	if err != nil || len(path) > 0 || message == nil {
		return value.Null, errors.New("the message names no type of its Protobuf schema")
	}
	return protoMessage{message}.decode(data, b)
}

type protoMessage struct {
	descriptor protoreflect.MessageDescriptor
}

func (p protoMessage) decode(data []byte, b *builder) (value.Value, error) {
	if protoCost(p.descriptor, data, b.maxDepth) > b.maxBytes {
		return value.Null, errTooManyValues
	}
	message := dynamicpb.NewMessage(p.descriptor)
	if err := (proto.UnmarshalOptions{RecursionLimit: b.maxDepth}).Unmarshal(data, message); err != nil {
		return value.Null, fmt.Errorf("the data is not a Protobuf %s (%w); is it the right type, and is a registry's header expected?", p.descriptor.FullName(), err)
	}
	return b.finish(b.fromProto(message, 0))
}

// protoCost estimates the memory that the library would build, which for two bytes may be a whole message.
func protoCost(message protoreflect.MessageDescriptor, data []byte, depth int) int {
	const perMessage, perValue = 256, 24
	cost := perMessage
	for len(data) > 0 && depth > 0 {
		number, kind, start := protowire.ConsumeTag(data)
		length := protowire.ConsumeFieldValue(number, kind, data[max(start, 0):])
		if start < 0 || length < 0 {
			break
		}
		content, field := data[start:start+length], message.Fields().ByNumber(number)
		if kind == protowire.BytesType {
			content, _ = protowire.ConsumeBytes(content)
		}
		switch data, cost = data[start+length:], cost+perValue; {
		case field == nil:
		case field.Message() != nil:
			cost += protoCost(field.Message(), content, depth-1)
		case field.IsList() && field.Kind() != protoreflect.StringKind && field.Kind() != protoreflect.BytesKind:
			cost += perValue * len(content) / 4 // packed, in about that many bytes each
		}
	}
	return cost
}

func (b *builder) fromProto(m protoreflect.Message, depth int) value.Value {
	if !b.room(depth) {
		return value.Null
	}
	if known, ok := b.wellKnown(m, depth); ok {
		return known
	}
	fields := m.Descriptor().Fields()
	members := b.arena.Members(fields.Len() + 1)[:0]
	for i := range fields.Len() {
		members = append(members, value.Member{Key: string(fields.Get(i).Name()), Value: b.protoField(m, fields.Get(i), depth)})
	}
	if unknown := m.GetUnknown(); len(unknown) > 0 { // from a newer schema
		members = append(members, value.Member{Key: "_unknown_fields", Value: b.bytes(unknown)})
	}
	return value.Object(members)
}

func (b *builder) protoField(m protoreflect.Message, field protoreflect.FieldDescriptor, depth int) value.Value {
	switch {
	case field.IsList():
		list := m.Get(field).List()
		items := b.arena.Values(list.Len())
		for i := range items {
			items[i] = b.protoValue(field, list.Get(i), depth+1)
		}
		return value.Array(items)
	case field.IsMap():
		entries := m.Get(field).Map()
		members := b.arena.Members(entries.Len())[:0]
		entries.Range(func(key protoreflect.MapKey, v protoreflect.Value) bool {
			members = append(members, value.Member{Key: b.text(key.String()).Str(), Value: b.protoValue(field.MapValue(), v, depth+1)})
			return true
		})
		slices.SortFunc(members, value.CompareKeys)
		return value.Distinct(members)
	case field.HasPresence() && !field.HasDefault() && !m.Has(field):
		return value.Null
	default:
		return b.protoValue(field, m.Get(field), depth)
	}
}

func (b *builder) protoValue(field protoreflect.FieldDescriptor, v protoreflect.Value, depth int) value.Value {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return value.Bool(v.Bool())
	case protoreflect.StringKind:
		return b.text(v.String())
	case protoreflect.BytesKind:
		return b.bytes(v.Bytes())
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return value.Float(v.Float())
	case protoreflect.Uint32Kind, protoreflect.Uint64Kind, protoreflect.Fixed32Kind, protoreflect.Fixed64Kind:
		return unsigned(v.Uint())
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return b.fromProto(v.Message(), depth+1)
	case protoreflect.EnumKind:
		if field.Enum().FullName() == "google.protobuf.NullValue" {
			return value.Null
		} else if symbol := field.Enum().Values().ByNumber(v.Enum()); symbol != nil {
			return value.String(string(symbol.Name()))
		}
		return value.Int(int64(v.Enum()))
	default:
		return value.Int(v.Int())
	}
}

// wellKnown gives the types that stand for a time, a number or plain JSON as what they stand for.
func (b *builder) wellKnown(m protoreflect.Message, depth int) (value.Value, bool) {
	name, fields := string(m.Descriptor().FullName()), m.Descriptor().Fields()
	if !strings.HasPrefix(name, "google.") && !strings.HasPrefix(name, "confluent.") {
		return value.Null, false
	}
	number := func(n protoreflect.FieldNumber) int64 {
		if field := fields.ByNumber(n); field != nil {
			return b.protoField(m, field, depth).Number().Int
		}
		return 0
	}
	switch short := strings.TrimPrefix(name, "google.protobuf."); {
	case short == "Timestamp":
		return instant(time.Unix(number(1), number(2)), true), true
	case short == "Duration":
		return span(number(1), number(2)), true
	case name == "google.type.Date":
		return value.String(fmt.Sprintf("%04d-%02d-%02d", number(1), number(2), number(3))), true
	case name == "google.type.TimeOfDay":
		return span(number(1)*3600+number(2)*60+number(3), number(4)), true
	case name == "confluent.type.Decimal" && fields.Len() > 0 && fields.Get(0).Kind() == protoreflect.BytesKind:
		return b.decimal(m.Get(fields.Get(0)).Bytes(), int(number(3))), true
	case short == "Value":
		for i := range fields.Len() {
			if m.Has(fields.Get(i)) {
				return b.protoField(m, fields.Get(i), depth), true
			}
		}
		return value.Null, true
	case short != name && fields.Len() == 1 && (short == "Struct" || strings.HasSuffix(short, "Value")):
		return b.protoField(m, fields.Get(0), depth), true
	default:
		return value.Null, false
	}
}
