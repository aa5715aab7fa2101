package lookup

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/maxmind/mmdbwriter"
	"github.com/maxmind/mmdbwriter/mmdbtype"

	"streamer/internal/config"
	"streamer/internal/value"
)

const plenty = 64 << 20

func parse(t testing.TB, text string) value.Value {
	t.Helper()
	v, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(text)
	if err != nil {
		t.Fatal(text, err)
	}
	return v
}

func read(t testing.TB, settings config.Lookup, content string) (*Snapshot, error) {
	settings.Name, settings.MaxMatches = "l", cmp.Or(settings.MaxMatches, 1)
	name := "l.csv"
	if strings.HasPrefix(content, "{") {
		name = "l.jsonl"
	}
	b := NewBuilder(&settings, plenty)
	if err := b.Read(t.Context(), File{Reader: strings.NewReader(content), Name: name, Size: -1}, config.Limits{MaxRecordSize: 1 << 20, MaxValueSize: 1 << 20, MaxDepth: 9}); err != nil {
		return nil, err
	}
	return b.Finish()
}

// found returns the field v of each match.
func found(t testing.TB, s *Snapshot, key string) string {
	result, err := NewFinder(new(value.Arena)).Find(s, parse(t, key))
	if err != nil {
		return err.Error()
	}
	var texts []string
	for _, record := range elements(&result) {
		texts = append(texts, record.Get("v").Str())
	}
	return strings.Join(texts, " ")
}

func TestFind(t *testing.T) {
	match, between := config.Lookup{Match: "k", MaxMatches: 3}, config.Lookup{Range: []string{"from", "to"}, MaxMatches: 3}
	exclusive := config.Lookup{Range: between.Range, End: "exclusive"}
	const days = "from,to,v\n2027-01-01,2027-01-31,jan\n2027-02-01T00:00+01:00,,later\n"
	for _, c := range []struct {
		settings config.Lookup
		content  string
		want     map[string]string
	}{
		{match, "k,v\n1.0,a\n1,b\n007,c\n1.10,d\n1.1,e\n9007199254740993,f\n1E3,g\ntrue,h\n-0.0,i\n", map[string]string{
			`1`: "a b", `1.00`: "a b", `"1"`: "b", `"1.0"`: "a", `7`: "", `"7"`: "", `"007"`: "c", `"1.1"`: "e", `1.1`: "d e", `1000`: "g", `true`: "h", `0`: "i",
			`9007199254740993`: "f", `9007199254740992`: "", `null`: "", `["007",null,1,1.1]`: "c a b", `[1,"1"]`: "a b", `[[1]]`: "a lookup's key cannot be an array",
		}},
		{match, `{"k":1.50,"v":"a"} {"k":["x","y","x",2],"v":"b"} {"k":"y","v":"c"} {"k":[],"v":"d"}`, map[string]string{
			`"1.5"`: "a", `"1.500"`: "a", `"01.5"`: "", `"x"`: "b", `"2"`: "b", `["y","x"]`: "b c",
		}},
		{config.Lookup{Range: []string{"k"}, MaxMatches: 3}, "k,v\n10.1.0.0/16,b\n10.0.0.0/8,a\n10.1.2.3,c\n2001:db8::/32,d\n0.0.0.0/0,any\n,none\n", map[string]string{
			`"10.1.2.3"`: "c b a", `"10.255.255.255"`: "a any", `"::ffff:10.1.0.0"`: "b a any", `"2001:db8:ffff::1%eth0"`: "d", `"2001:db9::"`: "", `""`: "",
			`"host"`: `lookup l: the key "host" is not an IP address`,
		}},
		{between, "from,to,v\n,0,a\n0,9.5,b\n9007199254740993,18446744073709551615,c\n", map[string]string{
			`-1e9`: "a", `0`: "b a", `"9.5"`: "b", `9.51`: "", `9007199254740992`: "", `9007199254740993`: "c", `18446744073709551615`: "c", `18446744073709551616`: "",
		}},
		{between, "from,to,v\n10.0.0.5,10.0.1.0,a\n", map[string]string{`"10.0.0.200"`: "a", `"10.0.1.1"`: ""}},
		{between, days, map[string]string{`"2027-01-31T22:59:59Z"`: "jan", `"2027-01-31T23:30:00Z"`: "later jan", `1798761600`: "jan", `1798761599.5`: "", `1798761600000`: "lookup l: the key 1798761600000 is not a time"}},
		{exclusive, days, map[string]string{`"2027-01-30T23:59:59.999999Z"`: "jan", `"2027-01-31"`: ""}},
		{exclusive, "from,to,v\n0,10,a\n5,5,empty\n", map[string]string{`0`: "a", `5`: "a", `9.999`: "a", `10`: ""}},
	} {
		s, err := read(t, c.settings, c.content)
		if err != nil {
			t.Fatal(err)
		}
		for key, want := range c.want {
			if got := found(t, s, key); got != want {
				t.Errorf("%s in %q: got %q, want %q", key, c.content, got, want)
			}
		}
	}
	for content, want := range map[string]string{
		"from,to\n1,2\n5,3\n":                "l.csv:3: lookup l: the range [from, to] ends before it starts",
		"from,to\n1,2\n2027-01-01,\n":        "l.csv:3: lookup l: the range [from, to] has a bound that is not a number;",
		"from;to\n1,5;2,5\n":                 "has a bound that is not a number, a time or an IP address",
		"low,high\n1,2\n":                    "no header row has from and to",
		"{\"from\":1,\"to\":2}\n{\"a\":1}\n": "l.jsonl:2: lookup l: each record must be an object with from and to",
	} {
		if _, err := read(t, between, content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", content, err, want)
		}
	}
}

func TestRecordsComeBackAsGiven(t *testing.T) {
	record := `{"big":"` + strings.Repeat("x", 3*blockSize) + `","k":"a","n":1.50,"none":null,"yes":true,"nested":{"a":[1,"\n"]}}`
	s, err := read(t, config.Lookup{Match: "k"}, `{"k":"before"}`+"\n"+record+"\n"+`{"k":"after"}`)
	if err != nil {
		t.Fatal(err)
	}
	for key, want := range map[string]string{"before": `{"k":"before"}`, "a": record, "after": `{"k":"after"}`} {
		if got, _ := NewFinder(new(value.Arena)).Find(s, value.String(key)); got.String() != want {
			t.Errorf("%s: got %.100s", key, got)
		}
	}
}

type tableRow struct{ from, to, time, number int }

// searchAll is what a table lookup should give, by looking at every row.
func searchAll(rows []tableRow, settings *config.Lookup, key int) string {
	rows = slices.DeleteFunc(slices.Clone(rows), func(r tableRow) bool {
		return settings.Match != "" && key != r.from && key != r.to || key < r.from || key > r.to
	})
	slices.SortFunc(rows, func(a, b tableRow) int {
		if settings.Match != "" {
			return cmp.Or(b.time-a.time, b.number-a.number)
		}
		return cmp.Or(b.from-a.from, a.to-b.to, b.time-a.time, b.number-a.number)
	})
	var texts []string
	for _, r := range rows[:min(len(rows), int(settings.MaxMatches))] {
		texts = append(texts, fmt.Sprint(r.number))
	}
	return strings.Join(texts, " ")
}

func TestATableGivesItsLatestRowsInBoundedMemory(t *testing.T) {
	const keys, room = 100, 3 << 20
	padding := strings.Repeat("x", 500)
	for _, settings := range []*config.Lookup{
		{Table: "t", Match: "k", MaxMatches: 1}, {Table: "t", Match: "k", MaxMatches: 4}, {Table: "t", Range: []string{"from", "to"}, MaxMatches: 2},
	} {
		r := rand.New(rand.NewPCG(1, 0))
		snapshots, rows := []*Snapshot{Empty(settings)}, []tableRow(nil)
		const rounds, each = 12, 1000
		for round := range rounds {
			b := snapshots[round].Extend(room)
			for range each {
				row := tableRow{from: r.IntN(keys), time: round + r.IntN(3), number: len(rows)}
				row.to = row.from + []int{0, 1, 7, 30}[r.IntN(4)]
				rows = append(rows, row)
				record := fmt.Sprintf(`{"k":[%d,%d],"from":%[1]d,"to":%[2]d,"v":"%d","padding":%q}`, row.from, row.to, row.number, padding)
				if err := b.Add(parse(t, record), int64(row.time)); err != nil {
					t.Fatal(err)
				}
			}
			s, _ := b.Finish()
			snapshots = append(snapshots, s)
		}
		for round, s := range snapshots { // earlier ones must not have changed
			for key := range keys + 32 {
				if got, want := found(t, s, fmt.Sprint(key)), searchAll(rows[:round*each], settings, key); got != want {
					t.Fatalf("%+v, round %d, key %d: got %q, want %q", settings, round, key, got, want)
				}
			}
		}
	}
}

func TestAMillionKeysFitTheDefaultMemory(t *testing.T) {
	const keys = 1_000_000
	fill := func(room int64) (*Builder, error) {
		b := NewBuilder(&config.Lookup{Match: "k", MaxMatches: 1}, room)
		for i := range keys {
			name := fmt.Sprint("svc-", i)
			if err := b.Add(value.Object([]value.Member{{Key: "k", Value: value.String(name)}, {Key: "v", Value: value.String("https://" + name + ".example.com")}}), 0); err != nil {
				return nil, err
			}
		}
		return b, nil
	}
	b, err := fill((&config.Config{Memory: 512 << 20}).LookupMemory())
	if err != nil {
		t.Fatal(err)
	}
	s, _ := b.Finish()
	for i := 0; i < keys; i += 997 {
		if got := found(t, s, fmt.Sprintf(`"svc-%d"`, i)); got != fmt.Sprintf("https://svc-%d.example.com", i) {
			t.Fatalf("key %d gave %q", i, got)
		}
	}
	if _, err := fill(1 << 20); !errors.Is(err, ErrTooLarge) {
		t.Errorf("in 1 MiB: %v", err)
	}
}

func TestMMDB(t *testing.T) {
	tree, err := mmdbwriter.New(mmdbwriter.Options{DatabaseType: "City", IncludeReservedNetworks: true})
	if err != nil {
		t.Fatal(err)
	}
	named := func(code, name string) mmdbtype.Map {
		return mmdbtype.Map{"iso_code": mmdbtype.String(code), "names": mmdbtype.Map{"en": mmdbtype.String(name)}}
	}
	for block, record := range map[string]mmdbtype.Map{
		"192.0.2.0/24": {
			"country": named("DE", "Germany"), "subdivisions": mmdbtype.Slice{named("BY", "Bavaria")}, "city": named("", "Munich"),
			"location": mmdbtype.Map{"latitude": mmdbtype.Float64(48.1), "longitude": mmdbtype.Float64(0)},
		},
		"2001:db8::/32":   {"autonomous_system_number": mmdbtype.Uint32(64500), "autonomous_system_organization": mmdbtype.String("Example")},
		"198.51.100.0/24": {"country": mmdbtype.String("DE")},
	} {
		_, network, _ := net.ParseCIDR(block)
		err = errors.Join(err, tree.Insert(network, record))
	}
	var content bytes.Buffer
	if _, writeErr := tree.WriteTo(&content); errors.Join(err, writeErr) != nil {
		t.Fatal(err, writeErr)
	}
	s, err := read(t, config.Lookup{Format: "mmdb"}, content.String())
	if err != nil {
		t.Fatal(err)
	}
	finder := NewFinder(new(value.Arena))
	for address, want := range map[string]string{
		"192.0.2.7":    `{"country_code":"DE","country":"Germany","region_code":"BY","region":"Bavaria","city":"Munich","network":"192.0.2.0/24","latitude":48.1,"longitude":0}`,
		"2001:db8::1":  `{"organization":"Example","network":"2001:db8::/32","asn":64500}`,
		"203.0.113.1":  `null`,
		"host":         `"host" is not an IP address`,
		"198.51.100.1": `read it with lookup("l"; ADDRESS)`,
	} {
		if got, err := finder.Locate(s, value.String(address)); err == nil && got.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %s, %v; want %s", address, got, err, want)
		}
	}
	if got, err := finder.Find(s, value.String("198.51.100.1")); got.String() != `{"country":"DE"}` {
		t.Errorf("the whole record is %s, %v", got, err)
	}
	if _, err := read(t, config.Lookup{Format: "mmdb"}, content.String()[:content.Len()/2]); err == nil {
		t.Error("half a file was taken")
	}
}
