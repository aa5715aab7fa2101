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

	"github.com/bufbuild/protocompile"
	"github.com/twmb/franz-go/pkg/sr"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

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
			return protoTypes{}.of(m), nil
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
	if err != nil {
		return nil, err
	}
	types := protoTypes{}
	types.addAll(file.Messages())
	return protoFile{file, types}, nil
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
type protoFile struct {
	file  protoreflect.FileDescriptor
	types protoTypes
}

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
	return p.types[message.FullName()].decode(data, b)
}
