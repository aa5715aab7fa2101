package value

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

var samples = []string{
	`{"id":7,"user":{"name":"Zoë","tags":["a","b"]},"ok":true,"none":null}`,
	` [ 1 , -2.50 , 3e+7 , 0 , -0 , 9223372036854775807 , -9223372036854775808 , 18446744073709551617 ] `,
	`{"a":1,"a":2,"\u0061":3,"":{}}`,
	`"tab\t quote\" slash\/ \ud83d\ude00 lone \ud800 \udc00\u0041 del` + "\x7f" + `"`,
	`[[],[[]],{"long enough to cross several words":"and so is this value, by far"}]`,
	`01`, `1.`, `-`, `1e`, `[1,]`, `{"a":1,}`, `{"a" 1}`, `tru`, `"\x"`, `"\u12"`, "\"a\nb\"", "\"\xff\"", "\"\xed\xa0\x80\"", ``, `{} {}`,
}

// agreeWithLibraries requires the verdict of encoding/json and the text of gojq.
func agreeWithLibraries(t *testing.T, src []byte) {
	t.Helper()
	scanner := Scanner{Arena: new(Arena)}
	v, err := scanner.Parse(string(src))
	if valid := json.Valid(src) && utf8.Valid(src); valid != (err == nil) {
		t.Fatalf("%q: valid is %v, scanner said %v", src, valid, err)
	}
	if err != nil {
		return
	}
	canonical := func(text []byte) string {
		var decoded any
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&decoded); err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		out, _ := gojq.Marshal(decoded)
		return string(out)
	}
	if want, _ := strconv.ParseFloat(strings.TrimSpace(string(src)), 64); v.Number().Class == ClassFloat && v.Number().Float != want {
		t.Fatalf("%q: parsed as %v", src, v.Number().Float)
	}
	want := canonical(src)
	if got, _ := (Encoder{Sorted: true}).Append(nil, v); string(got) != want {
		t.Fatalf("%q: sorted text is %s, want %s", src, got, want)
	}
	if got, _ := (Encoder{}).Append(nil, v); canonical(got) != want {
		t.Fatalf("%q: text as written is %s, want the value %s", src, got, want)
	}
}

func FuzzScanner(f *testing.F) {
	for _, s := range samples {
		f.Add([]byte(s))
	}
	f.Fuzz(agreeWithLibraries)
}

func TestMutatedTextAgreesWithLibraries(t *testing.T) {
	const alphabet = "{}[]\",:\\u0159aeE.-+ \n\x00\x1f\x7f\xc3\xa9\xff"
	random := rand.New(rand.NewPCG(1, 1))
	for range 50_000 {
		src := []byte(samples[random.IntN(5)])
		for range 1 + random.IntN(2) {
			src[random.IntN(len(src))] = alphabet[random.IntN(len(alphabet))]
		}
		agreeWithLibraries(t, src)
	}
}

func TestAScannerThatHasLearntKeysAgreesWithANewOne(t *testing.T) {
	keys := []string{`"id":`, `"id" :`, `"i":`, `"idx":`, `"\u0069d":`, `"":`, `"a key of more than two words":`, `"a key of more than two":`, `"id"`, `"id\":`}
	random, learnt := rand.New(rand.NewPCG(2, 2)), Scanner{Arena: new(Arena)}
	id := &Key{Name: "id"}
	var object func(depth int) string
	object = func(depth int) string {
		members := make([]string, random.IntN(4))
		for i := range members {
			if members[i] = keys[random.IntN(1+random.IntN(len(keys)))]; depth > 0 && random.IntN(3) == 0 {
				members[i] += "[" + object(depth-1) + "," + object(depth-1) + "]"
			} else {
				members[i] += strconv.Itoa(i)
			}
		}
		return "{" + strings.Join(members, ",") + "}"
	}
	describe := func(s *Scanner, src string) string {
		s.Arena.Reset()
		v, err := s.Parse(src)
		written, _ := Encoder{}.Append(nil, v)
		sorted, _ := Encoder{Sorted: true}.Append(nil, v)
		return fmt.Sprintf("%s %s %v %s", written, sorted, err, id.In(v))
	}
	for range 50_000 {
		src := object(2)
		if random.IntN(8) == 0 {
			src = src[:random.IntN(len(src))]
		}
		if got, want := describe(&learnt, src), describe(&Scanner{Arena: new(Arena)}, src); got != want {
			t.Fatalf("%s gave %s, want %s", src, got, want)
		}
	}
	if learnt.knownKeys == 0 {
		t.Error("it learnt nothing")
	}
}

func TestDecimalsParseExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	for range 50_000 {
		agreeWithLibraries(t, strconv.AppendFloat(nil, random.NormFloat64()*math.Pow10(random.IntN(16)), 'f', 1+random.IntN(15), 64))
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	scanner := Scanner{Arena: new(Arena)}
	for _, sample := range samples[:5] {
		sample = strings.TrimSpace(sample)
		for n := range len(sample) {
			if _, _, err := scanner.Next(sample[:n], 0); err == nil || !err.Truncated {
				t.Errorf("%q: got %v, want a truncation", sample[:n], err)
			}
		}
	}
}

func TestLimits(t *testing.T) {
	scanner := Scanner{Arena: new(Arena), MaxDepth: 3, MaxIndexBytes: 1 << 16}
	for src, want := range map[string]string{
		`[{"a":[1]}]`:                            "",
		`[{"a":[[]]}]`:                           "max_depth",
		"[" + strings.Repeat("1,", 9_000) + "1]": "max_value_size",
	} {
		scanner.Arena.Reset()
		if _, err := scanner.Parse(src); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %q", src, err, want)
		}
	}
}

func TestWhatJSONCannotHold(t *testing.T) {
	v := Array([]Value{Float(math.NaN()), Float(math.Inf(-1)), String("\xff"), Float(1e-7)})
	if _, err := (Encoder{}).Append(nil, v); !errors.Is(err, ErrNotJSON) {
		t.Errorf("Refuse gave %v", err)
	}
	want, _ := gojq.Marshal([]any{math.NaN(), math.Inf(-1), "\xff", 1e-7})
	if got, _ := (Encoder{Inexact: AsJQ}).Append(nil, v); !bytes.Equal(got, want) {
		t.Errorf("AsJQ gave %s, want %s", got, want)
	}
	if got := v.String(); got != `["NaN","-Infinity","\ufffd",1e-7]` {
		t.Errorf("AsText gave %s", got)
	}
}

func TestScanningDoesNotAllocate(t *testing.T) {
	scanner := Scanner{Arena: new(Arena)}
	if n := testing.AllocsPerRun(100, func() {
		for _, src := range samples[:5] {
			scanner.Arena.Reset()
			_, _ = scanner.Parse(src)
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestPlainRunsEndAtTheFirstUnusualByte(t *testing.T) {
	for length := range 50 {
		for at := range length {
			for c := range 256 {
				text := []byte(strings.Repeat("a", length))
				text[at] = byte(c)
				for _, from := range []int{0, at / 2, at, at + 1, length} {
					want := length
					if from <= at && (c < ' ' || c >= utf8.RuneSelf || c == '"' || c == '\\') {
						want = at
					}
					if native, portable := plainRun(string(text), from), plainWords(string(text), from); native != want || portable != want {
						t.Fatalf("%q from %d gave %d and %d, want %d", text, from, native, portable, want)
					}
				}
			}
		}
	}
}
