package jq

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// generator writes random jq programs and JSON inputs.
type generator struct {
	*rand.Rand
	variables []string
	functions []string // templates, with E for an argument
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g *generator) key() string { return g.pick("a", "a", "b", "b", "c", "key", "value") }

func (g *generator) json(depth int) string {
	switch choice := g.IntN(10); {
	case depth > 0 && choice < 4:
		members := make([]string, g.IntN(6))
		for i := range members {
			members[i] = g.pick(`"`+g.key()+`"`, `"`+g.key()+`"`, `"\u0061"`, `"`+g.key()+`" `) + ":" + g.json(depth-1)
		}
		return "{" + strings.Join(members, ",") + "}"
	case depth > 0 && choice < 6:
		items := make([]string, g.IntN(4))
		for i := range items {
			items[i] = g.json(depth - 1)
		}
		return "[" + strings.Join(items, g.pick(",", ", ")) + "]"
	case choice%2 == 0:
		return g.pick("0", "-0", "1", "2", "-3", "7", "1.5", "2.50", "-0.0", "1e2", "1E-7", "1e400", "9007199254740993", "9223372036854775807",
			"-9223372036854775808", "9223372036854775808", "123456789012345678901234567890", "4611686018427387904")
	default:
		return g.pick("null", "null", "true", "false", `""`, `"a"`, `"b"`, `"Ab,c d"`, `"é,\u00e9"`, `"\ud83d\ude00\n\"\\"`, `"\ud800"`, `"12"`, `" 1.50"`,
			`"1e3"`, `"-0"`, `"[1, {\"a\":2}]"`, `"/w=="`, `"\u007f"`)
	}
}

var templates = strings.Split(strings.TrimSpace(`
E | E
E | E
E | E | E
E, E
E // E
E + E
E + E
E - E
E * (E | numbers | select(. < 9 and . > -9))
(E | numbers) * (E | numbers)
E / E
E % E
-E
E == E
E != E
E < E
E <= E
E > E
E >= E
E and E
E or E
[E]
[E, E]
{K: E}
{K: E, K: E, K}
{(E): E, "K": E}
{"\(E)": E}
{"\(E)"}
E.K
E.K?
E.K.K?
E[]
E[]?
E.K[]?
E[E]
E[E]?
E."\(E)"
E[E:E]
E[1:]
E[:-1]
E?
E??
try E
try E catch E
try error(E) catch .
if E then E else E end
if E then E end
if E then E elif E then E else E end
"x\(E)y\(E)"
@json "v=\(E)"
@base64 "\(E)"
select(E)
map(E)
first(E)
any(E)
all(E)
any(E; E)
all(E; E)
with_entries(.value = E)
has(E)
split(E)
join(E)
startswith(E)
endswith(E)
ltrimstr(E)
rtrimstr(E)
contains(E)
.K = E
.K.K = E
.K |= E
.K.K |= E
.K += E
.K -= E
.K //= E
.K *= 2
.[0] = E
.[]? |= E
setpath(["K", 1]; E)
del(.K)
del(.K, .K.K)
del(.K.K, .K)
del(.[0])
limit(2; E)
[limit(3; repeat(E, 1))]
[recurse(.[]?)] | length
path(.K | first(.[]?, .K) | select(E))
sort_by(E)
[E, E, E] | sort
[E, E, E] | unique
[E, E, E] | min, max, reverse
[E, E, E] | sort_by(type), group_by(type), unique_by(type), min_by(type), max_by(type)
[E, E, E] | sort_by(.K?, .), group_by(.), unique_by(.K?), min_by(.), max_by(.K?)
group_by(E)
unique_by(E)
min_by(E)
max_by(E)
[E, E] < [E, 1]
[E] == [E]
[E, E | tostring] | add
add(E)
IN(E, E)
reduce (E, E) as $x (E; . + $x)
reduce .[]? as $x (E; ($x, E) | values)
strftime(E)
E | strftime("%Y-%m-%d %H:%M:%S.%f %a %j %z %Z %s")
E | gmtime | ., mktime, todate
[2027, E, 2, 3, 4, E, 0, 0] | mktime, todate
E | todate | strptime("%Y-%m-%dT%H:%M:%S%z")
strptime(E)
pow(E; 2)
isempty(E)
label $out | E, break $out, E
def loop: if type == "array" then .[] | loop else E end; loop
`), "\n")

var leaves = strings.Fields(`. . . .K .K .K .K .K .K .K? .K? .K.K ."K" .["K"] .[] .[]? .[]? .[0] .[-1] .. {K} {} [] 0 1 2 -1 1.5 1e3 9223372036854775807 100000000000000000000
	null true false "a" "," "" "é" nan infinite empty error length keys type not add first last values strings objects arrays
	tostring tojson fromjson tonumber to_entries from_entries ascii_downcase ascii_upcase trim floor ceil round sqrt fabs @base64d @text
	test("^a") test("B";"i") capture("(?<a>[a-z])(?<b>,)?") capture("(?<a>.)|(?<a>x)") sub("a";"z") gsub("[a-c]+|,";"$1") gsub("b*";"-") scan("[a-z]") explode min max sort unique reverse
	any all abs gmtime mktime todate strptime("%d") test("b|^1|é$") test("[a-z]+,") test("") $meta $meta.K`)

func (g *generator) expression(depth int) string {
	switch choice := g.IntN(20); {
	case len(g.variables) > 0 && choice < 4 && depth < 2:
		v := g.pick(g.variables...)
		return g.fill(g.pick(v, v+".K", v+".K?", "{"+v+"}", "{"+v+": 1}"), 0)
	case depth <= 0:
		return g.fill(g.pick(leaves...), 0)
	case len(g.functions) > 0 && choice < 8:
		return g.fill(g.pick(g.functions...), depth-1)
	case choice >= 18:
		return g.binding(depth)
	case choice == 17:
		return g.definition(depth)
	default:
		return g.fill(g.pick(templates...), depth-1)
	}
}

func (g *generator) binding(depth int) string {
	source, start := g.expression(depth-1), g.expression(0)
	v := g.pick("$a", "$b", "$c")
	inner := &generator{g.Rand, append([]string{v}, g.variables...), g.functions}
	pattern := g.pick(v, v, v, v, "["+v+"]", "{"+v+"}", "{b: "+v+"}", "["+v+"] ?// "+v)
	switch g.IntN(6) {
	case 0:
		return fmt.Sprintf("reduce (%s) as %s (%s; %s)", source, pattern, start, inner.expression(depth-1))
	case 1:
		return fmt.Sprintf("foreach (%s) as %s (%s; %s)", source, pattern, start, inner.expression(depth-1))
	default:
		return fmt.Sprintf("(%s) as %s | %s", source, pattern, inner.expression(depth-1))
	}
}

// definition reuses names, those of builtins too, so that shadowing is tested.
func (g *generator) definition(depth int) string {
	name := g.pick("f", "g", "length", "tostring", "range")
	body := &generator{g.Rand, g.variables, nil}
	header, call := name, name
	switch parameter := g.pick("p", "keys"); g.IntN(3) {
	case 0:
		header, call, body.functions = name+"("+parameter+")", name+"(E)", []string{parameter}
	case 1:
		header, call, body.functions = name+"($a; "+parameter+")", name+"(E; E)", []string{parameter, "a"}
		body.variables = append([]string{"$a"}, g.variables...)
	}
	text := body.expression(depth - 1)
	if strings.Contains(text, name) || name == "tostring" && strings.ContainsAny(text, `\@`) { // it might never end
		text = ".a?"
	}
	rest := &generator{g.Rand, g.variables, append([]string{call}, g.functions...)}
	return fmt.Sprintf("def %s: %s; %s", header, text, rest.expression(depth-1))
}

func (g *generator) fill(template string, depth int) string {
	var out strings.Builder
	for _, c := range template {
		switch c {
		case 'E':
			out.WriteString("(" + g.expression(depth-g.IntN(2)) + ")")
		case 'K':
			out.WriteString(g.key())
		default:
			out.WriteRune(c)
		}
	}
	return out.String()
}
