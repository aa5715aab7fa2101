package format

import (
	"bytes"
	"errors"
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"streamer/internal/config"
	"streamer/internal/value"
)

func decodeText(s schema, data []byte) (string, error) {
	record, err := s.decode(data, &builder{arena: new(value.Arena), maxDepth: 100, maxBytes: 1 << 20})
	if err != nil {
		return "", err
	}
	return record.String(), nil
}

const everyAvroType = `{"type": "record", "name": "All", "namespace": "a", "fields": [
	{"name": "text", "type": "string"}, {"name": "bytes", "type": "bytes"}, {"name": "bool", "type": "boolean"},
	{"name": "int", "type": "int"}, {"name": "float", "type": "float"}, {"name": "double", "type": "double"},
	{"name": "enum", "type": {"type": "enum", "name": "E", "namespace": "b", "symbols": ["X", "Y"]}}, {"name": "enum2", "type": "b.E"},
	{"name": "fixed", "type": {"type": "fixed", "name": "F", "size": 2}}, {"name": "fixed2", "type": "F"},
	{"name": "map", "type": {"type": "map", "values": ["null", "long"]}},
	{"name": "list", "type": {"type": "record", "name": "Link", "fields": [{"name": "next", "type": ["null", "Link"]}]}},
	{"name": "day", "type": {"type": "int", "logicalType": "date"}},
	{"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "local", "type": {"type": "long", "logicalType": "local-timestamp-nanos"}},
	{"name": "time", "type": {"type": "int", "logicalType": "time-millis"}},
	{"name": "odd", "type": {"type": "long", "logicalType": "date"}},
	{"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
	{"name": "big", "type": {"type": "bytes", "logicalType": "big-decimal"}},
	{"name": "id", "type": {"type": "fixed", "name": "Id", "size": 16, "logicalType": "uuid"}},
	{"name": "months", "type": {"type": "fixed", "name": "D", "size": 12, "logicalType": "duration"}}]}`

func everyAvroValue(t testing.TB) (schema, []byte) {
	t.Helper()
	at := time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC)
	data, err := avro.MustParse(everyAvroType).Encode(map[string]any{
		"text": "é", "bytes": []byte{255}, "bool": true, "int": -7, "float": float32(0.5), "double": 0.1, "enum": "Y", "enum2": "X",
		"fixed": []byte("ab"), "fixed2": []byte("cd"), "map": map[string]any{"z": nil, "y": 1}, "list": map[string]any{"next": map[string]any{"next": nil}},
		"day": at, "at": at, "local": at.Add(7), "time": 90 * time.Second, "odd": 3, "price": big.NewRat(-3, 2), "big": big.NewRat(1, 8),
		"id": [16]byte{15: 1}, "months": avro.Duration{Months: 2},
	})
	if err != nil {
		t.Fatal(err)
	}
	s, err := parseAvro(everyAvroType)
	if err != nil {
		t.Fatal(err)
	}
	return s, data
}

func TestEveryAvroType(t *testing.T) {
	const want = `{"at":"2027-01-02T03:04:05.006000Z","big":0.125,"bool":true,"bytes":"/w==","day":"2027-01-02","double":0.1,"enum":"Y","enum2":"X",` +
		`"fixed":"YWI=","fixed2":"Y2Q=","float":0.5,"id":"00000000-0000-0000-0000-000000000001","int":-7,"list":{"next":{"next":null}},` +
		`"local":"2027-01-02T03:04:05.006000007","map":{"y":1,"z":null},"months":"P2M","odd":3,"price":-1.50,"text":"é","time":"00:01:30"}`
	s, data := everyAvroValue(t)
	if got, err := decodeText(s, data); got != want {
		t.Errorf("got %s, %v", got, err)
	}
	for size := range len(data) {
		if got, err := decodeText(s, data[:size]); err == nil {
			t.Errorf("the first %d bytes gave %s", size, got)
		}
	}
}

func TestAvroBlocksAndReferences(t *testing.T) {
	s, err := parseAvro(`{"type": "array", "items": "n.R"}`, `{"type": "record", "name": "n.R", "fields": [{"name": "a", "type": "int"}]}`)
	if err != nil {
		t.Fatal(err)
	}
	// A block of one, then one of two that gives its size.
	if got, err := decodeText(s, []byte{2, 2, 3, 4, 4, 6, 0}); got != `[{"a":1},{"a":2},{"a":3}]` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAvroTypesNamedLikeKinds(t *testing.T) {
	for _, name := range []string{"map", "array", "record", "error", "enum", "fixed"} {
		s, err := parseAvro(fmt.Sprintf(`{"type":"record","name":"r","fields":[
			{"name":"a","type":{"type":"record","name":%q,"fields":[{"name":"n","type":"int"}]}},{"name":"b","type":["null",%[1]q]}]}`, name))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeText(s, []byte{2, 2, 4}); got != `{"a":{"n":1},"b":{"n":2}}` {
			t.Errorf("%s: %s, %v", name, got, err)
		}
	}
}

func TestAvroContainerThatIsCutShortFails(t *testing.T) {
	var file bytes.Buffer
	w, err := ocf.NewWriter(&file, avro.MustParse(`"string"`))
	if err != nil {
		t.Fatal(err)
	}
	header := file.Len()
	if w.Encode("one") != nil || w.Encode("two") != nil || w.Close() != nil {
		t.Fatal("writing failed")
	}
	for size := 1; size < file.Len(); size++ {
		got := split(t, bytes.NewReader(file.Bytes()[:size]), config.Avro)
		if failed := len(got) == 1 && strings.HasPrefix(got[0], "!"); failed == (size == header) {
			t.Errorf("the first %d bytes gave %q", size, got)
		}
	}
}

// What we read, the library reads too.
func FuzzAvroAgainstLibrary(f *testing.F) {
	s, data := everyAvroValue(f)
	theirs := avro.MustParse(everyAvroType)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		var decoded any
		got, err := decodeText(s, data)
		if rest, theirErr := theirs.Decode(data, &decoded); err == nil && theirErr == nil && len(rest) > 0 {
			t.Errorf("%q gave %s, and the library has bytes left", data, got)
		} else if err != nil && theirErr == nil && len(rest) == 0 && strings.Contains(err.Error(), "does not fit") {
			t.Errorf("%q: %v, and the library reads it", data, err)
		}
	})
}

const everyProtoType = `syntax = "proto2"; import "google/protobuf/struct.proto"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
	message All {
		enum E { X = 0; Y = 2; }
		message Part { optional int32 a = 1; repeated string b = 2; }
		required int32 int = 1; optional sint32 sint = 2; optional sint64 slong = 3; optional uint32 uint = 4; optional fixed64 ulong = 5;
		optional sfixed32 sfixed = 6; optional float float = 7; optional double double = 8 [default = 2.5]; optional bool bool = 9;
		optional bytes bytes = 10; repeated E enums = 11; repeated int64 packed = 12 [packed = true]; optional Part part = 13;
		oneof either { string text = 14; Part other = 15; }
		map<int32, Part> parts = 16; map<string, E> symbols = 17; repeated group G = 18 { optional int32 a = 1; }
		optional google.protobuf.Struct json = 100; optional google.protobuf.Timestamp at = 101; optional google.protobuf.StringValue wrapped = 102;
	}`

func everyProtoValue(t testing.TB) (_ schema, _ protoreflect.MessageDescriptor, encode func(text string) []byte) {
	t.Helper()
	parsed, err := parseRegisteredProto("all.proto", map[string]string{"all.proto": everyProtoType})
	file, ok := parsed.(protoFile)
	if !ok {
		t.Fatal(err)
	}
	descriptor := file.file.Messages().Get(0)
	return file.types["All"], descriptor, func(text string) []byte {
		message := dynamicpb.NewMessage(descriptor)
		if err := prototext.Unmarshal([]byte(text), message); err != nil {
			t.Fatal(err)
		}
		data, _ := proto.Marshal(message)
		return data
	}
}

const (
	firstProto = `int: 1 sint: -2 slong: -3 uint: 4294967295 ulong: 18446744073709551615 sfixed: -6 float: 0.5 bool: true bytes: "\xff" enums: [Y, X]
		packed: [1, -1, 3, 4, 5] part {a: 1 b: "x"} text: "gone" parts {key: 7 value {a: 1}} symbols {key: "z" value: Y} G {a: 1} at {seconds: 1}
		json {fields {key: "k" value {list_value {values {null_value: NULL_VALUE} values {bool_value: false}}}}} wrapped {}`
	secondProto = `int: -1 packed: 6 part {b: "y"} other {} parts {key: 7 value {a: 2}} symbols {key: "a"}`
)

func TestEveryProtobufTypeAndMerging(t *testing.T) {
	const want = `{"int":-1,"sint":-2,"slong":-3,"uint":4294967295,"ulong":18446744073709551615,"sfixed":-6,"float":0.5,"double":2.5,"bool":true,` +
		`"bytes":"/w==","enums":["Y","X",9],"packed":[1,-1,3,4,5,6],"part":{"a":1,"b":["x","y"]},"text":null,"other":{"a":null,"b":[]},` +
		`"parts":{"7":{"a":2,"b":[]}},"symbols":{"a":"X","z":"Y"},"g":[{"a":1}],"json":{"k":[null,false]},"at":"1970-01-01T00:00:01.000000Z",` +
		`"wrapped":"","_unknown_fields":"mAEB"}`
	s, _, encode := everyProtoValue(t)
	if got, err := decodeText(s, append(append(encode(firstProto), encode(secondProto)...), 11<<3, 9, 0x98, 1, 1)); got != want {
		t.Errorf("got %s, %v", got, err)
	}
	if _, err := decodeText(s, nil); err == nil || !strings.Contains(err.Error(), "required field int") {
		t.Error(err)
	}
}

// What the library reads gives the same record as its own, tidy encoding of that does.
func FuzzProtobufAgainstLibrary(f *testing.F) {
	s, descriptor, encode := everyProtoValue(f)
	f.Add(append(encode(firstProto), encode(secondProto)...))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := decodeText(s, data)
		message := dynamicpb.NewMessage(descriptor)
		if func() (failed error) {
			defer recovering(&failed)
			return proto.Unmarshal(data, message)
		}() != nil || errors.Is(err, errBadString) {
			return
		}
		tidy, _ := proto.Marshal(message)
		if want, wantErr := decodeText(s, tidy); got != want {
			t.Errorf("%q gave %s, %v; want %s, %v", data, got, err, want, wantErr)
		}
	})
}
