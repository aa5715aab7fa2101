package jq

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"streamer/internal/value"
)

// bothWays compiles an expression for the fast path, and inside something that only gojq runs.
func bothWays(t testing.TB, text string) [2]*Program {
	t.Helper()
	programs := [2]*Program{compile(t, text), compile(t, "label $out | "+text)}
	if len(programs[0].Slow) > 0 || len(programs[1].Slow) == 0 {
		t.Fatalf("%s: off the fast path are %q, and wrapped %q", text, programs[0].Slow, programs[1].Slow)
	}
	for _, p := range programs {
		p.machine.Secret = func(name string) (string, error) {
			if name != "pii" {
				return "", errors.New("no such secret")
			}
			return "key", nil
		}
	}
	return programs
}

// extensionCases has an expression, its input, and its output or the start of its error.
var extensionCases = [][3]string{
	{`grok("%{IP:client.ip} %{NUMBER:took:float} %{INT:client.port:int}(?: %{BOOL:ok:bool})?")`, `"from 10.0.0.1 1.5 80"`, `{"client":{"ip":"10.0.0.1","port":80},"ok":null,"took":1.5}`},
	{`grok(["^%{INT:n:int}$", "^(?<word>\\w+)$"])`, `"abc"`, `{"word":"abc"}`},
	{`grok("%{INT:a}|%{WORD:a}")`, `"abc"`, `{"a":"abc"}`},
	{`grok("%{INT:a} %{INT:a.b}")`, `"1 2"`, `{"a":"1","a.b":"2"}`},
	{`grok("%{SKU:sku}"; {SKU: "SKU-%{INT}"})`, `"a SKU-12 b"`, `{"sku":"SKU-12"}`},
	{`grok("%{LOGLEVEL:level} up")`, `"WARN UP"`, `error: grok cannot be applied to "WARN UP": it does not match`},
	{`grok("%{WORD:n:int}")`, `"abc"`, `error: grok cannot read n, which is "abc", as int`},
	{`grok("%{A}"; {A: "%{B}", B: "%{A}"})`, `"a"`, `error: grok: the pattern "A" is defined by itself`},
	{`try grok("%{INT}") catch "caught"`, `"a"`, `"caught"`},
	{`grok("%{INT}")`, `7`, `error: grok cannot be applied to 7: it takes text`},
	{`redact(["%{EMAILADDRESS:email}", "%{IP:ip}", "%{CREDITCARD}"])`, `{"a":["to=1st@example.com from ::ffff:10.0.0.255 and 10.1.2.3"],"card":4111111111111111,"n":7}`,
		`{"a":["to=<email> from <ip> and <ip>"],"card":"<REDACTED>","n":7}`},
	{`redact("password=%{NOTSPACE:secret}")`, `"a password=x1 b password=é"`, `"a password=<secret> b password=<secret>"`},
	{`redact(["abc", "bcd"])`, `"xabcdx"`, `"x<REDACTED>x"`},
	{`parse_kv`, `" a=1\tmsg=\"x \\\"y\\\"\" url=/p?q=1 empty= flag a=2 dir=\"C:\\dir\""`, `{"a":["1","2"],"dir":"C:\\dir","empty":"","flag":true,"msg":"x \"y\"","url":"/p?q=1"}`},
	{`parse_kv(";"; ":")`, `"a: 1; b c : \"x;y\" ;;d:e:f"`, `{"a":"1","b c":"x;y","d":"e:f"}`},
	{`parse_kv`, `"a=\"open"`, `error: parse_kv cannot be applied to "a=\"open": a quote is not closed`},
	{`parse_csv`, `"a,\"b,\"\"c\"\"\",\r\n"`, `["a","b,\"c\"",""]`},
	{`parse_csv`, `""`, `[]`},
	{`parse_csv(["x", "y"]; ";")`, `"1;2"`, `{"x":"1","y":"2"}`},
	{`parse_csv(["x"])`, `"1,2"`, `error: parse_csv cannot be applied to "1,2": it has 2 fields, and there are 1 names`},
	{`parse_csv("|")`, `"1\n2"`, `error: parse_csv cannot be applied to "1\n2": it has more than one row`},
	{`parse_url`, `"HTTPS://ann:pw@Shop.Example.com:8443/a%20b/c.png?x=1&x=2&q=a+b;c&bad=%zz#top"`, `{"extension":"png","fragment":"top","host":"shop.example.com",` +
		`"params":{"bad":"%zz","q":"a b;c","x":["1","2"]},"path":"/a b/c.png","port":8443,"query":"x=1&x=2&q=a+b;c&bad=%zz","scheme":"https","user":"ann"}`},
	{`parse_url | [.host, .path, .query]`, `"/100%/%41?a=5%"`, `[null,"/100%/A","a=5%"]`},
	{`parse_url | [.path, .params]`, `"/%ff?a=%ff"`, `["/%ff",{"a":"%ff"}]`},
	{`parse_url`, `"http://[::1"`, `error: parse_url cannot be applied to`},
	{`parse_user_agent`, `"Mozilla/5.0 (iPhone; CPU iPhone OS 17_4 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.4 Mobile/15E148 Safari/604.1"`,
		`{"brand":"Apple","device":"iPhone","model":"iPhone","name":"Mobile Safari","os":"iOS","os_version":"17.4","version":"17.4"}`},
	{`parse_user_agent.name`, `"-"`, `null`},
	{`[md5, sha1[:8], sha256[:8], sha512[:8], crc32]`, `"abc"`, `["900150983cd24fb0d6963f7d28e17f72","a9993e36","ba7816bf","ddaf35a1",891568578]`},
	{`map(sha256) | [.[0] == .[1], .[2] == .[3]]`, `[42,"42",{"a":1,"b":2},{"b":2,"a":1}]`, `[true,true]`},
	{`[hmac("pii")[:16], hmac("pii"; "md5")[:16]]`, `"The quick brown fox jumps over the lazy dog"`, `["f7bc83f430538424","80070713463e7749"]`},
	{`hmac(.)`, `"other"`, `error: no such secret`},
	{`[decimal_from_base64, (.value | decimal_from_base64(1))]`, `{"scale":2,"value":"/4U="}`, `[-1.23,-12.3]`},
	{`parse_time("%d.%m.%Y %H:%M"; "Europe/Berlin")`, `"02.07.2027 12:00"`, `"2027-07-02T10:00:00.000000Z"`},
	{`map(parse_time(["iso8601", "%d/%m/%Y"]; "-03:00"))`, `["2027-01-02 03:00","2027-01-02T03:00Z","02/01/2027",""]`,
		`["2027-01-02T06:00:00.000000Z","2027-01-02T03:00:00.000000Z","2027-01-02T03:00:00.000000Z",null]`},
	{`parse_time("unix_ms")`, `1500`, `"1970-01-01T00:00:01.500000Z"`},
	{`parse_time("%d/%m/%Y")`, `"30/02/2027"`, `error: parse_time cannot be applied to "30/02/2027": it does not match the format`},
	{`parse_time("iso8601"; "Europe/Berlin")`, `"2027-03-28 02:30"`, `error: parse_time cannot be applied to "2027-03-28 02:30": it is a clock time that the timezone skips`},
	{`format_time("%F %H:%M %z"; "Asia/Kolkata")`, `"2027-01-02T20:00:00Z"`, `"2027-01-03 01:30 +0530"`},
	{`[time_bucket("15m", "day", "week", "quarter") | .[:16]]`, `"2027-05-16T10:29:59.9Z"`, `["2027-05-16T10:15","2027-05-16T00:00","2027-05-10T00:00","2027-04-01T00:00"]`},
	{`[time_bucket("1h", "6h", "day", "year"; "Europe/Berlin") | .[:16]]`, `"2027-03-28T01:30:00Z"`, `["2027-03-28T01:00","2027-03-27T23:00","2027-03-27T23:00","2026-12-31T23:00"]`},
	{`[time_bucket("1h", "day"; "Europe/Berlin") | .[:16]]`, `"2027-10-31T01:30:00Z"`, `["2027-10-31T01:00","2027-10-30T22:00"]`},
	{`time_bucket("day"; "America/Sao_Paulo")`, `"2017-10-15T12:00:00Z"`, `"2017-10-15T03:00:00.000000Z"`},
	{`time_bucket("1h")`, `-1`, `"1969-12-31T23:00:00.000000Z"`},
	{`[grok("a"), redact("a"), parse_kv, parse_csv, parse_url, parse_user_agent, md5, crc32, hmac("pii"), decimal_from_base64, parse_time, format_time("%F"), time_bucket("1h") | values]`, `null`, `[]`},
}

func TestExtensions(t *testing.T) {
	for _, c := range extensionCases {
		for _, p := range bothWays(t, c[0]) {
			if got := strings.Join(outputs(t, p, c[1]), " "); got != c[2] && (!strings.HasPrefix(c[2], "error: ") || !strings.HasPrefix(got, c[2])) {
				t.Errorf("%s on %s, with %d parts in gojq\n got %s\nwant %s", c[0], c[1], len(p.Slow), got, c[2])
			}
		}
	}
}

// FuzzExtensions gives every expression any text: none may panic, or differ between the two ways to run it.
func FuzzExtensions(f *testing.F) {
	var programs [][2]*Program
	for _, c := range extensionCases {
		programs = append(programs, bothWays(f, c[0]))
		f.Add(scan(f, c[1]).Str())
	}
	for _, text := range []string{`grok(.)`, `redact(.)`, `parse_kv(.[:1]; .[1:2])`, `parse_csv(.[:1])`, `parse_time(.)`, `. as $p | 0 | time_bucket($p), format_time($p)`} {
		programs = append(programs, bothWays(f, text))
	}
	f.Fuzz(func(t *testing.T, text string) {
		for i, pair := range programs {
			input := value.String(text).String()
			if fast, slow := outputs(t, pair[0], input), outputs(t, pair[1], input); !slices.Equal(fast, slow) {
				t.Errorf("expression %d on %s gives %s, and in gojq %s", i, input, fast, slow)
			}
		}
	})
}

func TestExtensionsKeepToTheLimits(t *testing.T) {
	input := value.String(strings.Repeat("a=1,b&c ", 100_000)).String()
	for _, text := range []string{`parse_kv`, `parse_csv`, `"?" + . | parse_url`, `redact("a")`} {
		for _, p := range bothWays(t, "try ("+text+")") {
			p.machine.Limits.ValueBytes = 3 << 20
			if got := outputs(t, p, input); len(got) != 1 || got[0] != "error: "+value.ErrTooLarge.Error() {
				t.Errorf("%s gave %.80s", text, got)
			}
		}
	}
	for _, p := range bothWays(t, `try grok("%{INT:n}x")`) {
		p.machine.Limits.Steps = 100_000
		if got := outputs(t, p, input); len(got) != 1 || got[0] != "error: "+ErrTooManySteps.Error() {
			t.Errorf("grok gave %.80s", got)
		}
	}
}

func TestEveryGrokPatternCompilesAndMatchesAsRegexpDoes(t *testing.T) {
	lines := []string{
		`10.0.4.17 - ann [02/Jan/2027:09:15:02 +0100] "GET /a?b=2 HTTP/1.1" 200 5120 "-" "curl/8"`,
		`Jan  2 03:04:05 host sshd[12]: naïve login from 2001:db8::1 at 2027-01-02T03:04:05Z`, ``,
	}
	for name := range grokLibrary() {
		patterns, err := compileGrok("grok", []value.Value{value.String("%{" + name + "}")})
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		for _, line := range lines {
			if got, want := (*patterns)[0].find(line), (*patterns)[0].FindStringSubmatchIndex(line); !slices.Equal(got, want) {
				t.Errorf("%s in %q: got %v, want %v", name, line, got, want)
			}
		}
	}
}

func TestBacktrackerFindsWhatRegexpDoes(t *testing.T) {
	r, decided := rand.New(rand.NewPCG(*seed, 0)), 0
	atoms := strings.Fields(`a b é . \b \B ^ $ (?m:^) (?m:$) \d [^a] (?i:a) (?i:k) (?s:.) () \x{fffd}`)
	forms := strings.Fields(`%s%s %s%s (%s|%s) (?:%s|%s) (%s)*%s (%s)+%s (?:%s)*?%s (%s)?%s (%s)??%s (%s){1,2}%s (|%s)+%s`)
	letters := []string{"a", "b", "A", "é", "1", " ", "\n", "\xff", "\u212a"}
	var pattern func(depth int) string
	pattern = func(depth int) string {
		if depth == 0 {
			return atoms[r.IntN(len(atoms))]
		}
		return fmt.Sprintf(forms[r.IntN(len(forms))], pattern(r.IntN(depth)), pattern(depth-1))
	}
	for range 10_000 {
		m := newMatcher(regexp.MustCompile(pattern(1 + r.IntN(3))))
		if r.IntN(3) == 0 {
			m.preferLongest()
		}
		for range 10 {
			text := ""
			for range r.IntN(7) {
				text += letters[r.IntN(len(letters))]
			}
			if got, want := m.findAll(text, -1), m.FindAllStringSubmatchIndex(text, -1); !slices.EqualFunc(got, want, slices.Equal) {
				t.Fatalf("all of %s in %q: got %v, want %v", m, text, got, want)
			}
			got, want := m.find(text), m.FindStringSubmatchIndex(text)
			if !slices.Equal(got, want) {
				t.Fatalf("%s in %q: got %v, want %v", m, text, got, want)
			} else if m.backtracker != nil && got != nil && &got[0] == &m.spans[0] {
				decided++
			}
		}
	}
	if decided < 10_000 {
		t.Errorf("the backtracker found only %d matches", decided)
	}
}

func TestATimeIsInItsBucket(t *testing.T) {
	r := rand.New(rand.NewPCG(*seed, 0))
	for _, name := range []string{"Europe/Berlin", "America/Sao_Paulo", "Australia/Lord_Howe", "Asia/Kathmandu"} {
		zone, _ := time.LoadLocation(name)
		for range 5000 {
			at := time.Unix(r.Int64N(2e9), 0).In(zone)
			start := calendarBuckets["day"].start(at).In(zone)
			if start.After(at) || start.YearDay() != at.YearDay() || start.Add(-time.Second).YearDay() == at.YearDay() {
				t.Fatalf("the day of %v starts at %v", at, start)
			}
		}
	}
}

func BenchmarkExtensions(b *testing.B) {
	const agent = `Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36`
	const line = `10.0.4.17 - - [02/Jan/2027:09:15:02 +0100] "GET /products/3117?page=2 HTTP/1.1" 200 5120 "-" "` + agent + `"`
	for text, input := range map[string]string{
		`grok("^%{COMBINEDAPACHELOG}")`: line, `redact(["%{EMAILADDRESS}", "%{IP}"])`: line, `parse_user_agent`: agent, `hmac("pii")`: "ann@example.com",
		`parse_kv`: `level=info msg="cache miss" took=12ms`, `parse_csv`: `a,"b,c",12`, `parse_url`: "https://example.com/a/b?c=1&d=2",
		`time_bucket("1h"; "Europe/Berlin")`: "2027-01-02T03:04:05.000000Z",
	} {
		b.Run(text, func(b *testing.B) {
			p := bothWays(b, text)[0]
			for b.ReportAllocs(); b.Loop(); {
				p.machine.Arena.Reset()
				if _, err := p.Value(value.String(input)); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
