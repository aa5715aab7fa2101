package extent

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"streamer/internal/table"
	"streamer/internal/value"
)

func newRows(t *testing.T, types ...string) *table.Rows {
	t.Helper()
	schema := &table.Schema{Fields: make([]table.Field, len(types))}
	for i, name := range types {
		schema.Fields[i].Name = fmt.Sprint("c", i)
		if err := schema.Fields[i].Type.UnmarshalText([]byte(name)); err != nil {
			t.Fatal(err)
		}
	}
	return table.NewRows(schema)
}

func add(t *testing.T, c *table.Column, values ...value.Value) {
	t.Helper()
	for _, v := range values {
		if err := new(table.Conversion).Append(c, v); err != nil {
			t.Fatal(v, err)
		}
	}
}

// write puts each part in a row group, and scribbles over it afterwards as a reused buffer would be.
func write(t *testing.T, parts ...*table.Rows) ([]byte, Summary) {
	t.Helper()
	var out bytes.Buffer
	encoder := NewEncoders()
	file := NewFile(&out)
	for _, part := range parts {
		group, err := encoder.Encode(part, table.NewRows(&table.Schema{}))
		for i := range part.Columns {
			clear(part.Columns[i].Data)
		}
		if err == nil {
			err = file.Append(group)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	summary, err := file.Finish()
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes(), summary
}

func TestRandomRowsSurviveAFile(t *testing.T) {
	for seed := range uint64(30) {
		random := rand.New(rand.NewPCG(seed, 0))
		all := newRows(t, "bool", "int", "long", "real", "decimal(9,2)", "decimal(18,2)", "decimal(38,2)", "string", "dynamic", "datetime")
		count := []int{1, 7, 300, 5000, pageRows + 9}[seed%5]
		for i := range all.Columns {
			distinct, nullShare := 1+random.Int64N(1<<random.IntN(23)), []float64{0, 0, 0.3, 1}[random.IntN(4)]
			for range count {
				n := random.Int64N(distinct) - distinct/2
				switch kind := all.Columns[i].Type.Kind; {
				case random.Float64() < nullShare:
					add(t, &all.Columns[i], value.Null)
				case kind == table.Bool:
					add(t, &all.Columns[i], value.Bool(n%2 == 0))
				case kind == table.String:
					add(t, &all.Columns[i], value.String(strings.Repeat(fmt.Sprint(n), int(n&7))))
				default:
					add(t, &all.Columns[i], value.Int(n))
				}
			}
		}
		parts, cut := []*table.Rows{table.NewRows(all.Schema), table.NewRows(all.Schema)}, 1+random.IntN(count)
		parts[0].AppendRange(all, 0, cut)
		if parts[1].AppendRange(all, cut, count); cut == count {
			parts = parts[:1]
		}
		data, summary := write(t, parts...)
		got, want := table.NewRows(all.Schema), table.NewRows(all.Schema)
		want.AppendRange(all, 0, count)
		err := Read(bytes.NewReader(data), summary.Bytes, all.Schema, nil, func(rows *table.Rows) error {
			got.AppendRange(rows, 0, rows.Len())
			return nil
		})
		if err != nil || summary.Rows != int64(count) || !reflect.DeepEqual(got, want) {
			t.Fatalf("seed %d: %d rows came back different: %v", seed, count, err)
		}
	}
}

func TestStatistics(t *testing.T) {
	first, second := newRows(t, "long", "real", "real", "string", "datetime", "string"), newRows(t, "long", "real", "real", "string", "datetime", "string")
	long := strings.Repeat("z", 39) + "é" + "tail"
	for i, values := range [][4]value.Value{
		{value.Int(9007199254740993), value.Null, value.Int(-5), value.Null},
		{value.Float(1), value.Float(math.Inf(1)), value.Float(math.NaN()), value.Float(2)},
		{value.Null, value.Null, value.Float(-2.5), value.Float(-1)},
		{value.String("m"), value.String(long), value.String("b\""), value.Null},
		{value.String("2026-01-01T00:00:00.000999Z"), value.String("2026-01-01T00:00:00.001001Z")},
		{},
	} {
		add(t, &first.Columns[i], values[:2]...)
		add(t, &second.Columns[i], values[2:]...)
	}
	data, summary := write(t, first, second)
	want := `{"numRecords":4,"minValues":{"c0":-5,"c2":-2.5,"c3":"b\"","c4":"2026-01-01T00:00:00.000Z"},` +
		`"maxValues":{"c0":9007199254740993,"c2":-1,"c3":"` + long[:39] + "\U0010FFFF" + `","c4":"2026-01-01T00:00:00.002Z"},` +
		`"nullCount":{"c0":2,"c1":0,"c2":2,"c3":1,"c4":2,"c5":4}}`
	if string(summary.Stats) != want {
		t.Errorf(" got %s\nwant %s", summary.Stats, want)
	}
	file, err := parquet.OpenFile(bytes.NewReader(data), summary.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	chunks := file.Metadata().RowGroups[0].Columns
	if id := chunks[0].MetaData.Statistics; parquet.Int64.Value(id.MaxValue).Int64() != 9007199254740993 || id.NullCount != 1 ||
		chunks[1].MetaData.Statistics.MaxValue != nil || string(chunks[3].MetaData.Statistics.MinValue) != "m" {
		t.Errorf("the footer has %+v", chunks)
	}
}

func TestDictionariesWhereTheyPay(t *testing.T) {
	rows := newRows(t, "string", "string", "long", "long")
	for i := range int64(20_000) {
		for column, n := range []int64{i % 50, i, i % 3, i * 7919} {
			add(t, &rows.Columns[column], value.Int(n))
		}
	}
	data, summary := write(t, rows)
	file, err := parquet.OpenFile(bytes.NewReader(data), summary.Bytes)
	if err != nil {
		t.Fatal(err)
	}
	for i, chunk := range file.Metadata().RowGroups[0].Columns {
		if has := slices.Contains(chunk.MetaData.Encoding, format.RLEDictionary); has != (i%2 == 0) || chunk.MetaData.Codec != format.Zstd {
			t.Errorf("column %d is %v in %v", i, chunk.MetaData.Encoding, chunk.MetaData.Codec)
		}
	}
	data[len(data)/2]++
	if err := Read(bytes.NewReader(data), summary.Bytes, rows.Schema, nil, func(*table.Rows) error { return nil }); err == nil {
		t.Error("a damaged page was read")
	}
}
