package table

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"streamer/internal/value"
)

// convert returns what jq would read back, or "!" and the error.
func convert(t testing.TB, typeName string, k Conversion, v value.Value) string {
	t.Helper()
	var c Column
	if err := c.Type.UnmarshalText([]byte(typeName)); err != nil {
		t.Fatal(err)
	}
	if err := k.Append(&c, v); err != nil {
		if len(c.Present)+len(c.Ints)+len(c.Ends)+len(c.Data) > 0 {
			t.Errorf("%s: a failed append left something behind", v)
		}
		return "!" + err.Error()
	}
	scanner := value.Scanner{Arena: new(value.Arena)}
	stored, err := c.Value(0, &scanner)
	if err != nil {
		t.Fatal(err)
	}
	// What a policy reads must fit the same type again, unchanged.
	if err := new(Conversion).Append(&c, stored); err != nil || !c.Same(0, 1) && stored.String() != `""` {
		t.Errorf("%s as %s does not survive a second conversion: %v", stored, typeName, err)
	}
	return stored.String()
}

func TestConversions(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	check := func(typeName string, k Conversion, pairs ...string) {
		t.Helper()
		for i := 0; i < len(pairs); i += 2 {
			v, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(pairs[i])
			if err != nil {
				t.Fatal(err)
			}
			got, want := convert(t, typeName, k, v), pairs[i+1]
			if got != want && (want[0] != '!' || got[0] != '!' || !strings.Contains(got, want[1:])) {
				t.Errorf("%s into %s: got %s, want %s", pairs[i], typeName, got, want)
			}
		}
	}
	var plain Conversion
	check("bool", plain, `true`, `true`, `"FALSE"`, `false`, `1`, `true`, `"0"`, `false`, `2`, `!true, false`, `"yes"`, `!true, false`, `""`, `null`)
	check("int", plain, `3.0`, `3`, `" 42 "`, `42`, `-2147483648`, `-2147483648`, `2147483648`, `!use long`, `[1]`, `!not a number`, `true`, `!not a number`, `"1,234"`, `!comma`)
	check("long", plain, `9007199254740993`, `9007199254740993`, `"9007199254740993.0"`, `9007199254740993`, `1e3`, `1000`, `-9223372036854775808`, `-9223372036854775808`,
		`9223372036854775808`, `!range of long`, `1.5`, `!whole`, `1e-400`, `!whole`, `1e9999999999999`, `!range`, `0e9999999999999`, `0`, `"0x10"`, `!not a number`)
	check("real", plain, `41.27`, `41.27`, `"-3.4"`, `-3.4`, `0`, `0`, `"NaN"`, `"NaN"`, `"-Infinity"`, `"-Infinity"`, `1e999`, `!range`, `1e-999`, `!range`,
		`9007199254740993`, `!lose digits`, `9007199254740992`, `9007199254740992`, `123456789012345680000`, `123456789012345680000`, `"0x1p3"`, `!not a number`)
	check("decimal(6,2)", plain, `-1.23`, `-1.23`, `"0.05"`, `0.05`, `7`, `7.00`, `1.230`, `1.23`, `9999.99`, `9999.99`, `10000`, `!larger precision`, `1.005`, `!round: true`, `12e-2`, `0.12`)
	check("decimal(6,2)", Conversion{Round: true}, `1.005`, `1.00`, `1.015`, `1.02`, `1.00501`, `1.01`, `-0.001`, `0.00`, `9999.995`, `!larger precision`, `5e-4`, `0.00`)
	check("decimal(38,1)", plain, `-1234567890123456789012345678901234567.8`, `-1234567890123456789012345678901234567.8`, `1e37`, `!precision`)
	check("string", plain, `""`, `""`, `" a "`, `" a "`, `1.50`, `"1.50"`, `{"b":1, "a":[true]}`, `"{\"a\":[true],\"b\":1}"`, `null`, `null`)
	check("dynamic", plain, `{"b": 1.50, "a":[]}`, `{"b":1.50,"a":[]}`, `"text"`, `"text"`, `""`, `null`)
	check("guid", plain, `"{0E984725-C51C-4BF4-9960-E1C80E27ABA0}"`, `"0e984725-c51c-4bf4-9960-e1c80e27aba0"`, `"x0e984725-c51c-4bf4-9960-e1c80e27aba0y"`, `!UUID`, `5`, `!UUID`)
	check("binary", plain, `"/4U="`, `"/4U="`, `"_4U"`, `"/4U="`, `"not base64!"`, `!base64`, `5`, `!base64`)
	check("datetime", plain,
		`"2026-07-04T01:02:03.000456+05:30"`, `"2026-07-03T19:32:03.000456Z"`, `"2026-07-04 01:02"`, `"2026-07-04T01:02:00.000000Z"`,
		`"2026-07-04"`, `"2026-07-04T00:00:00.000000Z"`, `"20260704T010203Z"`, `"2026-07-04T01:02:03.000000Z"`,
		`"2026-07-04T01:02:03.1234567 -0100"`, `"2026-07-04T02:02:03.123456Z"`, `"Sat, 04 Jul 2026 01:02:03 GMT"`, `"2026-07-04T01:02:03.000000Z"`,
		`"Sat, 04 Jul 2026 01:02:03 EST"`, `"2026-07-04T06:02:03.000000Z"`, `"Sat, 04 Jul 2026 01:02:03 IST"`, `!strptime`, `"2026-02-30"`, `!strptime`, `"03/04/2027"`, `!strptime`, `"2026"`, `!strptime`,
		`1735689600.25`, `"2025-01-01T00:00:00.250000Z"`, `"1735689600"`, `"2025-01-01T00:00:00.000000Z"`, `-0.0000001`, `"1969-12-31T23:59:59.999999Z"`,
		`1735689600000`, `!unix_ms`, `"0001-01-01T00:00:00Z"`, `"0001-01-01T00:00:00.000000Z"`, `"0001-01-01T00:00:00+01:00"`, `!years`, `{}`, `!strptime`)
	check("datetime", Conversion{Format: "unix_us"}, `1767225600000123`, `"2026-01-01T00:00:00.000123Z"`, `"20260101"`, `"1970-01-01T00:00:20.260101Z"`)
	check("datetime", Conversion{Format: "unix_ns"}, `1767225600000123999`, `"2026-01-01T00:00:00.000123Z"`)
	check("datetime", Conversion{Format: "%d/%b/%Y:%H:%M:%S %z"}, `"02/Mar/2027:03:04:59 +0100"`, `"2027-03-02T02:04:59.000000Z"`, `"30/Feb/2027:03:04:05 +0100"`, `!format`)
	check("datetime", Conversion{Format: "%F %T %Z"}, `"2027-01-02 03:04:05 UTC"`, `"2027-01-02T03:04:05.000000Z"`, `"2027-01-02 03:04:05 PST"`, `!abbreviation`)
	check("datetime", Conversion{Zone: berlin}, `"2026-07-04 12:00:00"`, `"2026-07-04T10:00:00.000000Z"`, `"2026-07-04T12:00:00Z"`, `"2026-07-04T12:00:00.000000Z"`,
		`"2026-10-25 02:30:00"`, `"2026-10-25T00:30:00.000000Z"`, `"2026-03-29 02:30:00"`, `!skips`)
	check("datetime", Conversion{Zone: berlin, Format: "%d.%m.%Y"}, `"04.07.2026"`, `"2026-07-03T22:00:00.000000Z"`)
	check("date", plain, `"2026-07-04T01:02:03.000456+05:30"`, `"2026-07-03"`, `"1969-12-31T23:00:00Z"`, `"1969-12-31"`, `20454`, `!unix_days`)
	check("date", Conversion{Zone: berlin}, `"2026-07-03T23:00:00Z"`, `"2026-07-04"`, `"2026-07-03"`, `"2026-07-03"`)
	check("date", Conversion{Format: FormatDays}, `20454`, `"2026-01-01"`, `-1`, `"1969-12-31"`, `99999999`, `!years`)
	check("date", Conversion{Format: "%Y%m%d"}, `20260704`, `"2026-07-04"`)
	check("date", Conversion{Format: "%d/%m/%Y"}, `"01/02/26"`, `!%y`, `"01/02/0026"`, `"0026-02-01"`)
	check("timespan", plain, `"1h30m"`, `"01:30:00"`, `"2d"`, `"2.00:00:00"`, `"1.02:03:04"`, `"1.02:03:04"`, `"-00:00:01.5"`, `"-00:00:01.500000"`, `"1.5h"`, `"01:30:00"`,
		`"P1DT2H0.25S"`, `"1.02:00:00.250000"`, `"P1M"`, `!not a timespan`, `"100ms"`, `"00:00:00.100000"`, `"1500ns"`, `!round: true`, `90`, `!no unit`, `"90"`, `!not a timespan`,
		`"00:61:00"`, `!not a timespan`, `"9999999999999d"`, `!range`, `"P"`, `!not a timespan`)
	check("timespan", Conversion{Round: true}, `"1500ns"`, `"00:00:00.000002"`, `"00:00:00.0000025"`, `"00:00:00.000002"`)
}

func TestComputedNumbers(t *testing.T) {
	for _, c := range []struct {
		typeName string
		in       float64
		want     string
	}{
		{"long", 1e18, "1000000000000000000"},
		{"long", 1 << 63, "!" + errOutOfLong.Error()},
		{"long", math.NaN(), "!" + errNotNumber.Error()},
		{"decimal(6,2)", 39.98, "39.98"},
		{"datetime", 1798893000.123456, `"2027-01-02T12:30:00.123456Z"`},
		{"dynamic", math.Inf(1), "!" + errNotJSON.Error()},
	} {
		if got := convert(t, c.typeName, Conversion{}, value.Float(c.in)); got != c.want {
			t.Errorf("%v into %s: got %s, want %s", c.in, c.typeName, got, c.want)
		}
	}
}

func TestDecimalsAgreeWithBigRat(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	digits := func(n int) (s string) {
		for range n {
			s += string("0059123456789"[random.IntN(13)])
		}
		return s
	}
	for range 20_000 {
		precision := 1 + random.IntN(maxPrecision)
		scale := random.IntN(precision + 1)
		text := fmt.Sprintf("%s%s.%se%d", "-+"[random.IntN(2):][:1], digits(1+random.IntN(30)), digits(random.IntN(12)), random.IntN(20)-10)
		exact, _ := new(big.Rat).SetString(text)
		power := func(n int) *big.Rat {
			return new(big.Rat).SetInt(new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil))
		}
		unscaled := new(big.Rat).Mul(exact, power(scale))
		fits := unscaled.IsInt() && new(big.Rat).Abs(unscaled).Cmp(power(precision)) < 0
		got := convert(t, fmt.Sprintf("decimal(%d,%d)", precision, scale), Conversion{}, value.String(text))
		if fits != (got[0] != '!') || fits && got != exact.FloatString(scale) {
			t.Fatalf("%s into decimal(%d,%d): got %s", text, precision, scale, got)
		}
	}
}

func FuzzText(f *testing.F) {
	for _, s := range []string{"2026-07-04T01:02:03.000456+05:30", "Sat, 04 Jul 2026 01:02:03 GMT", "1.02:03:04.5", "P1DT2H", "1h30m0.5s", "-12.5e3"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := map[string]string{}
		for _, name := range []string{"bool", "long", "real", "decimal(30,5)", "datetime", "date", "timespan", "guid"} {
			got[name] = convert(t, name, Conversion{Round: true}, value.String(text))
		}
		if want, err := time.Parse(time.RFC3339, text); err == nil && got["datetime"][0] != '!' {
			if got["datetime"] != want.UTC().Format(`"2006-01-02T15:04:05.000000Z"`) {
				t.Errorf("%q: got %s, want %s", text, got["datetime"], want)
			}
		}
	})
}

func TestGrow(t *testing.T) {
	long, text := Type{Kind: Long}, Type{Kind: String}
	old := &Schema{Name: "t", Fields: []Field{{"a", long}, {"b", text}}}
	if grown, err := old.Grow(&Schema{Fields: []Field{{"b", text}}}); grown != old || err != nil {
		t.Errorf("leaving a column out gave %v, %v", grown, err)
	}
	if grown, err := old.Grow(&Schema{Fields: []Field{{"c", long}, {"a", long}}}); err != nil || grown.Index("c") != 2 || len(old.Fields) != 2 {
		t.Errorf("adding a column gave %v, %v", grown, err)
	}
	for _, next := range []*Schema{{Fields: []Field{{"a", text}}}, {Fields: []Field{{"A", long}}}, {PartitionBy: []string{"a"}}, {Raw: true}} {
		if _, err := old.Grow(next); err == nil {
			t.Errorf("%v was accepted", next)
		}
	}
}

func FuzzShortNumber(f *testing.F) {
	for _, text := range []string{"0", "-0", "-12", ".5", "5.", "1.2.3", "0.1", "-999999999.99999", "123456789012345", "007", "-", "1e3"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		unscaled, scale, ok := value.ShortNumber(text)
		_, isNumeral := parseNumeral(text)
		if want, err := strconv.ParseFloat(text, 64); ok && (err != nil || !isNumeral || math.Float64bits(float64(unscaled)/math.Pow10(scale)) != math.Float64bits(want)) {
			t.Errorf("%q gave %d and %d", text, unscaled, scale)
		}
	})
}
