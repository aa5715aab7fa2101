package format

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
	"unicode/utf16"

	"streamer/internal/config"
	"streamer/internal/value"
)

var limits = config.Limits{MaxRecordSize: 1 << 20, MaxDepth: 8, MaxValueSize: 1 << 24}

func newCodec(t testing.TB, reading config.Reading) *Codec {
	t.Helper()
	codec, err := NewCodec(reading, limits)
	if err != nil {
		t.Fatal(err)
	}
	return codec
}

func split(t testing.TB, r io.Reader, format config.Format) []string {
	t.Helper()
	return read(newCodec(t, config.Reading{}), r, FileOptions{Format: format, Columns: &Columns{}})
}

// read describes each record as "LINE RECORD", each failure as "LINE !PAYLOAD", and a fault of the file as "!ERROR".
func read(codec *Codec, r io.Reader, options FileOptions) (got []string) {
	file, decoder := codec.Open(r, options), codec.NewDecoder()
	defer file.Close()
	for {
		layout, messages, err := file.Next()
		if err == io.EOF { //nolint:errorlint // a wrapped one is a fault
			return got
		} else if err != nil {
			return append(got, "!"+err.Error())
		}
		for i := range messages {
			m := &messages[i]
			records, err := decoder.Decode(m, layout, options.Columns, true)
			if err != nil {
				got = append(got, fmt.Sprintf("%d !%s", m.Line, m.Value))
			}
			for _, record := range records {
				got = append(got, fmt.Sprintf("%d %s", m.Line, record))
			}
		}
	}
}

var files = map[string][]string{
	"{\"a\":1}\n{\"a\":2}":                                  {`1 {"a":1}`, `2 {"a":2}`},
	"\ufeff{\"a\":1}\r\n\r\n  {\"a\":2}\r\n":                {`1 {"a":1}`, `3 {"a":2}`},
	"{\"a\":1}{\"a\":2} {\"a\":3}\n{\"a\":4}\n":             {`1 {"a":1}`, `1 {"a":2}`, `1 {"a":3}`, `2 {"a":4}`},
	"{\n  \"a\": {\"b\": 1}\n}\n{\"a\":{}\n,\"b\":2}\n":     {`1 {"a":{"b":1}}`, `4 {"a":{},"b":2}`},
	"[\n {\"a\":1},\n [2], 3,\n]\n[4]\n[]":                  {`2 {"a":1}`, `3 [2]`, `3 3`, `5 4`},
	"{\"a\":\n{\"a\":2}\n{\"a\":3}\n":                       {`1 !{"a":`, `2 {"a":2}`, `3 {"a":3}`},
	"{\"a\":\"cut\n{\"a\":2}\n{\"a\":":                      {`1 !{"a":"cut`, `2 {"a":2}`, `3 !{"a":`},
	"[INFO] up\n2027-01-02 x\n{\"a\":1} x\n7\n":             {`1 ![INFO] up`, `2 !2027-01-02 x`, `3 !{"a":1} x`, `4 7`},
	"{\"a\":\"\xe9\"}\n{\"a\":2}\n":                         {"1 !{\"a\":\"\xe9\"}", `2 {"a":2}`},
	"{\n  \"a\": x,\n  \"b\": [\n    {\"c\":1}\n  ]\n}\n{}": {"1 !{\n  \"a\": x,\n  \"b\": [\n    {\"c\":1}\n  ]\n}", `7 {}`},
	`[{"a":1},{"a":x,"b":"],"},{"a":3}]`:                    {`1 {"a":1}`, `1 !{"a":x,"b":"],"}`, `1 {"a":3}`},
	"[\n {\"a\":1,\n {\"a\":2}\n]":                          {`2 !{"a":1,`, `3 {"a":2}`},
	`[{"a":1},{"a":2}`:                                      {`1 {"a":1}`, `1 {"a":2}`, `1 !`},
	"{\"a\":[[[[[[[[[]]]]]]]]]}\n{}":                        {`1 !{"a":[[[[[[[[[]]]]]]]]]}`, `2 {}`},
	"":                                                      nil,
}

func TestSplitJSON(t *testing.T) {
	for text, want := range files {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			if got := split(t, r, config.JSON); !slices.Equal(got, want) {
				t.Errorf("%q by %T:\n got %q\nwant %q", text, r, got, want)
			}
		}
	}
}

// A file is resumed by counting records, so the cuts must not depend on how it arrives.
func FuzzSplitter(f *testing.F) {
	for text := range files {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, format := range []config.Format{config.JSON, config.Text, config.CSV, config.W3C} {
			whole, bytewise := split(t, strings.NewReader(text), format), split(t, iotest.OneByteReader(strings.NewReader(text)), format)
			if !slices.Equal(whole, bytewise) {
				t.Errorf("%q: %q at once, %q byte by byte", text, whole, bytewise)
			}
		}
	})
}

func TestSplitText(t *testing.T) {
	var wide strings.Builder
	for _, unit := range utf16.Encode([]rune("\ufeffcafé\r\n\r\n b")) {
		wide.Write([]byte{byte(unit), byte(unit >> 8)})
	}
	for text, want := range map[string][]string{
		wide.String():  {`1 "café"`, `3 " b"`},
		"caf\xe9\nb\n": {"1 !caf\xe9", `2 "b"`},
	} {
		if got := split(t, strings.NewReader(text), config.Text); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestLargeFiles(t *testing.T) {
	huge := `{"a":"` + strings.Repeat("x", 5<<20) + `"}`
	for _, c := range []struct {
		format config.Format
		text   string
		want   []string
	}{
		{config.JSON, "1\n" + huge + "\n3", []string{"1 1", "2 !", "3 3"}},
		{config.JSON, "[{}," + huge + ",3]", []string{"1 {}", "1 !", "1 3"}},
		{config.Text, "1\n" + huge + "\n3", []string{`1 "1"`, "2 !", `3 "3"`}},
	} {
		if got := split(t, strings.NewReader(c.text), c.format); !slices.Equal(got, c.want) {
			t.Errorf("%.20s: got %.20q", c.text, got)
		}
	}
	for _, element := range []string{`{"a":12345}`, "1234567"} {
		if got := split(t, strings.NewReader("["+strings.Repeat(element+",", 299_999)+element+"]"), config.JSON); len(slices.Compact(slices.Clone(got))) != 1 || len(got) != 300_000 {
			t.Errorf("an array larger than any record gave %d records", len(got))
		}
	}
}

func TestDecodeMessage(t *testing.T) {
	for text, want := range map[string]string{
		"{\"a\":1}\n[2,[3]] null": `[{"a":1} 2 [3] null]`,
		" \n":                     `[]`,
		"{\"a\":1}\n{\"a\":":      `invalid JSON at byte 14: the text ends in the middle of a value`,
		"2027-01-02":              `invalid JSON at byte 5: text follows the value`,
		"\x1f\x8b\x08":            `the compressed message is damaged or cut short: unexpected EOF`,
	} {
		records, err := newCodec(t, config.Reading{}).NewDecoder().Decode(&Message{Value: []byte(text)}, Layout{Format: config.JSON}, &Columns{}, true)
		got := fmt.Sprint(records)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestMeta(t *testing.T) {
	m := &Message{Key: []byte{0xff}, Offset: 9, Time: time.UnixMilli(1), Headers: []Header{{"b", []byte("1")}, {"a", nil}, {"b", []byte("2")}}}
	want := `{"topic":"t","partition":3,"offset":9,"timestamp":"1970-01-01T00:00:00.001000Z","key":{"base64":"/w=="},"headers":{"a":null,"b":["1","2"]},"file":null,"index":2}`
	if got := (Origin{Topic: "t", Partition: 3}).Meta(new(value.Arena), m, 2).String(); got != want {
		t.Errorf("got %s", got)
	}
}
