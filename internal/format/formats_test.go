package format

import (
	"bytes"
	"encoding/binary"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/parquet-go/parquet-go"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"google.golang.org/protobuf/encoding/protowire"

	"streamer/internal/config"
)

type visit struct {
	ID    int64   `avro:"id"    json:"id"    parquet:"id"`
	Pages []int32 `avro:"pages" json:"pages" parquet:"pages,list"`
	Path  string  `avro:"path"  json:"path"  parquet:"path"`
	User  string  `avro:"user"  json:"user"  parquet:"user"`
}

func (v visit) protobuf() (message []byte) {
	message = protowire.AppendVarint(protowire.AppendTag(message, 1, protowire.VarintType), uint64(v.ID))
	for _, page := range v.Pages {
		message = protowire.AppendVarint(protowire.AppendTag(message, 2, protowire.VarintType), uint64(page))
	}
	message = protowire.AppendString(protowire.AppendTag(message, 3, protowire.BytesType), v.Path)
	return protowire.AppendString(protowire.AppendTag(message, 4, protowire.BytesType), v.User)
}

// sample is the same visits in some format: a file, or else messages.
type sample struct {
	codec    *Codec
	format   config.Format
	file     []byte
	messages []Message
}

func samples(t testing.TB, count int) map[string]*sample {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	withSchema := func(name, text string) *Codec {
		path := filepath.Join(t.TempDir(), name)
		check(os.WriteFile(path, []byte(text), 0o600))
		return newCodec(t, config.Reading{Schema: path})
	}
	schema, err := avro.SchemaFor[visit]()
	check(err)
	bareAvro := &sample{codec: withSchema("visit.avsc", schema.String()), format: config.Avro}
	bareProto := &sample{codec: withSchema("visit.proto", `syntax = "proto3"; message V { int64 id = 1; repeated int32 pages = 2; string path = 3; string user = 4; }`), format: config.Protobuf}
	var lines, container, columnar bytes.Buffer
	rows, raw := []byte("id,pages,path,user\n"), &sample{codec: newCodec(t, config.Reading{}), format: config.Raw}
	avroWriter, err := ocf.NewWriter(&container, schema)
	check(err)
	parquetWriter := parquet.NewGenericWriter[visit](&columnar)
	for id := range count {
		v := visit{int64(id), []int32{1, int32(id % 9)}, fmt.Sprint("/products/", id*7919%50_000), fmt.Sprint("user-", id%1000)}
		encoded, err := schema.Encode(v)
		check(err)
		bareAvro.messages, bareProto.messages = append(bareAvro.messages, Message{Value: encoded}), append(bareProto.messages, Message{Value: v.protobuf()})
		check(json.NewEncoder(&lines).Encode(v))
		check(avroWriter.Encode(v))
		_, err = parquetWriter.Write([]visit{v})
		check(err)
		rows = fmt.Appendf(rows, "%d,\"[1,%d]\",%s,%s\n", v.ID, v.Pages[1], v.Path, v.User)
	}
	check(avroWriter.Close())
	check(parquetWriter.Close())
	file := func(format config.Format, content []byte) *sample {
		return &sample{codec: raw.codec, format: format, file: content}
	}
	raw.messages = bareAvro.messages
	return map[string]*sample{
		"json": file(config.JSON, lines.Bytes()), "csv": file(config.CSV, rows), "text": file(config.Text, lines.Bytes()), "raw": raw,
		"avro-file": file(config.Avro, container.Bytes()), "parquet": file(config.Parquet, columnar.Bytes()), "avro": bareAvro, "protobuf": bareProto,
	}
}

// each decodes a sample, and stops at a fault of the file.
func (s *sample) each(decoded func(fmt.Stringer, error)) {
	decoder, columns := s.codec.NewDecoder(), &Columns{}
	file := s.codec.Open(bytes.NewReader(s.file), FileOptions{Format: s.format, Columns: columns})
	defer file.Close()
	layout, messages := Layout{Format: s.format}, s.messages
	for err := error(nil); err == nil; layout, messages, err = file.Next() {
		for i := range messages {
			records, err := decoder.Decode(&messages[i], layout, columns, true)
			if err != nil {
				decoded(nil, err)
			}
			for i := range records {
				decoded(&records[i], nil)
			}
		}
	}
}

func (s *sample) records() (all []string) {
	s.each(func(record fmt.Stringer, err error) { all = append(all, fmt.Sprint(record, err)) })
	return all
}

func TestBinaryFormatsGiveWhatJSONDoes(t *testing.T) {
	const count = 10_000
	all := samples(t, count)
	want := all["json"].records()
	for _, name := range []string{"avro", "avro-file", "protobuf", "parquet"} {
		if got := all[name].records(); len(got) != count || !slices.Equal(got, want) {
			t.Errorf("%s gave %d records, starting %v", name, len(got), got[:min(len(got), 2)])
		}
	}
}

func TestAvroCodecs(t *testing.T) {
	for _, codec := range []ocf.Codec{ocf.DeflateCodec(1), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		var file bytes.Buffer
		w, err := ocf.NewWriter(&file, avro.MustParse(`"long"`), ocf.WithCodec(codec))
		if err != nil || w.Encode(7) != nil || w.Close() != nil {
			t.Fatal(codec.Name(), err)
		}
		if got := split(t, &file, config.Avro); !slices.Equal(got, []string{"1 7"}) {
			t.Errorf("%s: %q", codec.Name(), got)
		}
	}
}

func TestSmallInputsThatSwellAreRefused(t *testing.T) {
	const count = 2_000_000
	nulls, err := parseAvro(`{"type": "array", "items": {"type": "array", "items": "null"}}`)
	if err != nil {
		t.Fatal(err)
	}
	b := newCodec(t, config.Reading{}).newBuilder()
	if _, err := nulls.decode(append(append([]byte{0xa0, 0x1f}, bytes.Repeat([]byte{0xd0, 0x0f, 0}, 2000)...), 0), b); !errors.Is(err, errTooManyValues) || b.arena.Used > b.maxBytes {
		t.Errorf("two million Avro nulls: %v, after building %d bytes", err, b.arena.Used)
	}
	nested, err := parseRegisteredProto("m.proto", map[string]string{"m.proto": `syntax = "proto3"; message M { repeated M k = 5; }`})
	if err != nil {
		t.Fatal(err)
	}
	b.arena.Reset()
	if _, err := nested.decode(append([]byte{0}, bytes.Repeat([]byte{0x2a, 0}, count)...), b); !errors.Is(err, errTooManyValues) || b.arena.Used > b.maxBytes {
		t.Errorf("empty Protobuf messages: %v, after building %d bytes", err, b.arena.Used)
	}
	var file bytes.Buffer
	if err := parquet.Write(&file, []visit{{Pages: make([]int32, count)}}); err != nil {
		t.Fatal(err)
	}
	if got := split(t, &file, config.Parquet); !slices.Equal(got, []string{"!" + errTooManyValues.Error()}) {
		t.Errorf("a long Parquet list: %.200q", got)
	}
}

func TestAvroErrorsQuoteNoData(t *testing.T) {
	enum, err := parseAvro(`{"type": "enum", "name": "E", "symbols": ["A"]}`)
	if err != nil {
		t.Fatal(err)
	}
	if _, err = enum.decode(binary.AppendVarint(nil, 4111111), newCodec(t, config.Reading{}).newBuilder()); err == nil || strings.Contains(err.Error(), "4111") {
		t.Error(err)
	}
}

func TestRowsAboveTheHeaderAndStrayQuotesAreFailures(t *testing.T) {
	options := FileOptions{Format: config.CSV, Columns: &Columns{Known: []string{"id", "name", "z"}}}
	got := read(newCodec(t, config.Reading{}), strings.NewReader("Title,,\n1,x,\nid,name,z\nx\",\"y\nx\",\"y\nx\",\"y\n2,y,z\n"), options)
	if want := []string{"2 !1,x,", `4 !x","y`, `5 !x","y`, `6 !x","y`, `7 {"id":"2","name":"y","z":"z"}`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func BenchmarkFormats(b *testing.B) {
	const count = 100_000
	all := samples(b, count)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		b.Run(name, func(b *testing.B) {
			decoded := 0
			for b.Loop() {
				all[name].each(func(_ fmt.Stringer, err error) {
					if decoded++; err != nil {
						b.Fatal(err)
					}
				})
			}
			if decoded != count*b.N {
				b.Fatalf("decoded %d records", decoded)
			}
			b.ReportMetric(float64(decoded)/b.Elapsed().Seconds(), "records/s")
		})
	}
}

// Whatever the bytes, nothing panics, and what decodes is valid.
func FuzzBinaryFormats(f *testing.F) {
	all, names := samples(f, 3), []string{"avro", "protobuf", "avro-file", "parquet"}
	for i, name := range names {
		f.Add(uint8(i), append(all[name].messages, Message{Value: all[name].file})[0].Value)
	}
	f.Fuzz(func(t *testing.T, which uint8, data []byte) {
		s := *all[names[int(which)%len(names)]]
		if s.file != nil {
			s.file = data
		} else {
			s.messages = []Message{{Value: data}}
		}
		s.each(func(record fmt.Stringer, err error) {
			if err == nil && (!json.Valid([]byte(record.String())) || !utf8.ValidString(record.String())) {
				t.Errorf("%q gave %s", data, record)
			}
		})
	})
}

// What encoding/csv reads strictly, we read the same; except that we also allow spaces around quotes.
func FuzzCSVRow(f *testing.F) {
	for _, text := range []string{"a,b\r\n", `"a,""b""",`, "\"a\r\nb\",c\nd", `a"b`, `"a`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d := dialect{separator: ',', format: config.CSV}
		_, err := d.row(text)
		want, theirErr := csv.NewReader(strings.NewReader(text)).Read()
		startsBlank := strings.HasPrefix(text, "\n") || strings.HasPrefix(text, "\r\n")
		if theirErr == nil && !startsBlank && (err != nil || !slices.Equal(d.fields, want)) {
			t.Errorf("%q: got %q, %v; want %q", text, d.fields, err, want)
		}
	})
}
