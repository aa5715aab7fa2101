package config

import (
	"encoding"
	"errors"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"streamer/internal/table"
	"streamer/internal/value"
)

// decoder fills the config types from YAML nodes, keeping positions and every error.
//
// Tags: `yaml:"key"`; ",named" reads a mapping into a slice, each key into a Name
// field; ",short" lets a lone scalar stand for this key; `oneof:"a b"` lists the valid texts.
// A short list of Literals is never spelled out. `help` and `schema` are for JSONSchema.
type decoder struct {
	file      string
	variables map[string]string
	errs      []error
	nodes     int
}

// maxNodes stops aliases that expand without end.
const maxNodes = 5_000_000

func (d *decoder) pos(n *yaml.Node) Pos { return Pos{d.file, n.Line} }

func (d *decoder) errorf(n *yaml.Node, format string, args ...any) {
	const most = 20
	if len(d.errs) < most {
		d.errs = append(d.errs, d.pos(n).Errorf(format, args...))
	}
}

func (d *decoder) follow(n *yaml.Node) *yaml.Node {
	if d.nodes++; d.nodes > maxNodes {
		d.errs = []error{d.pos(n).Errorf("aliases expand to more than %d values", maxNodes)}
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	}
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// decode reads n into v. key names it in messages.
func (d *decoder) decode(n *yaml.Node, v reflect.Value, key string) {
	n = d.follow(n)
	switch into := v.Addr().Interface().(type) {
	case *JQ:
		d.jq(n, into, key)
		return
	case *Param:
		if !isNull(n) {
			d.mapping(n, v, key)
			into.describe(n)
		}
		return
	case *Literal:
		*into = Literal{Pos: d.pos(n), Value: d.literal(n, 0), Given: true}
		return
	}
	_, isText := v.Addr().Interface().(encoding.TextUnmarshaler)
	switch {
	case isNull(n):
	case v.Kind() == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.decode(n, v.Elem(), key)
	case v.Kind() == reflect.Slice:
		items := n.Content
		if n.Kind != yaml.SequenceNode {
			items = []*yaml.Node{n}
		}
		for _, item := range items {
			if !isNull(item) || v.Type().Elem() == reflect.TypeFor[Literal]() {
				v.Set(reflect.Append(v, reflect.Zero(v.Type().Elem())))
				d.decode(item, v.Index(v.Len()-1), key)
			}
		}
	case v.Kind() == reflect.Struct && !isText:
		d.mapping(n, v, key)
	case n.Kind != yaml.ScalarNode:
		d.errorf(n, "%s takes a single value, not a list or mapping", key)
	default:
		d.scalar(n, v, key)
	}
}

// describe notes how a param's default was written. It has a kind other than text only if YAML and JSON agree.
func (p *Param) describe(n *yaml.Node) {
	if len(n.Content) > 0 {
		n = n.Content[len(n.Content)-1]
	}
	p.Kind, p.isSecret = value.KindString, variable.MatchString(n.Value)
	if parsed, err := (&value.Scanner{Arena: new(value.Arena)}).Parse(n.Value); err == nil && n.Tag != "!!str" && !parsed.IsNull() {
		p.Kind = parsed.Kind()
	}
}

var variable = regexp.MustCompile(`\$\{([A-Za-z_]\w*)(:-[^}]*)?\}`)

func (d *decoder) scalar(n *yaml.Node, v reflect.Value, key string) {
	errorsBefore := len(d.errs)
	text := variable.ReplaceAllStringFunc(n.Value, func(reference string) string {
		m := variable.FindStringSubmatch(reference)
		expanded, set := d.variables[m[1]]
		if !set {
			expanded, set = os.LookupEnv(m[1])
		}
		if expanded == "" && m[2] != "" {
			return strings.TrimPrefix(m[2], ":-")
		}
		if !set {
			d.errorf(n, "%s: the environment variable %s is not set; set it, or give a default as in ${%s:-value}", key, m[1], m[1])
		}
		return expanded
	})
	if len(d.errs) > errorsBefore {
		return
	}
	if parser, ok := v.Addr().Interface().(encoding.TextUnmarshaler); ok {
		err := parser.UnmarshalText([]byte(text))
		if errors.As(err, new(table.UnknownTypeError)) {
			d.errorf(n, "%v; %s", err, suggestType(text))
		} else if err != nil {
			d.errorf(n, "%s: %v", key, err)
		}
	} else if v.Kind() == reflect.String {
		v.SetString(text)
	} else if err := (&yaml.Node{Kind: yaml.ScalarNode, Value: text}).Decode(v.Addr().Interface()); err != nil {
		d.errorf(n, "%s: %q is not true or false", key, text)
	}
}

func suggestType(name string) string {
	elsewhere := map[string]string{"float": "real", "number": "real", "text": "string", "varchar": "string", "bigint": "long",
		"integer": "int", "object": "dynamic", "array": "dynamic", "map": "dynamic", "duration": "timespan", "bytes": "binary"}
	if ours, ok := elsewhere[strings.ToLower(name)]; ok {
		name = ours
	}
	return Suggest(name, table.TypeNames())
}

func (d *decoder) jq(n *yaml.Node, q *JQ, key string) {
	if n.Kind != yaml.ScalarNode {
		d.errorf(n, "%s: YAML read this jq as its own list or mapping; put it in single quotes", key)
		return
	}
	*q = JQ{Text: n.Value, Pos: d.pos(n)}
	if n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		q.Pos.Line++
	}
	if at := variable.FindStringIndex(q.Text); at != nil {
		d.errs = append(d.errs, q.ErrorAt(at[0], "${NAME} is not expanded inside jq; write the value here, or put it in a lookup"))
	}
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's entries, with those that << merges in.
func (d *decoder) pairs(n *yaml.Node, depth int) []pair {
	const deepestMerge = 100
	var own, merged []pair
	lines := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := d.follow(n.Content[i]), d.follow(n.Content[i+1])
		switch line, repeated := lines[key.Value]; {
		case key.Tag == "!!merge" && depth < deepestMerge:
			others := []*yaml.Node{value}
			if value.Kind == yaml.SequenceNode {
				others = value.Content
			}
			for _, other := range others {
				merged = append(merged, d.pairs(d.follow(other), depth+1)...)
			}
		case repeated:
			d.errorf(key, "%q is already given on line %d; remove one", key.Value, line)
		default:
			lines[key.Value] = key.Line
			own = append(own, pair{key, value})
		}
	}
	merged = slices.DeleteFunc(merged, func(p pair) bool {
		_, overridden := lines[p.key.Value]
		lines[p.key.Value] = p.key.Line
		return overridden
	})
	return append(merged, own...)
}

// splitDecimal matches the second half of decimal(12,2), which YAML takes for a key inside {...}.
var splitDecimal = regexp.MustCompile(`^\d+\s*\)$`)

// setting is a field that a key of a mapping fills.
type setting struct {
	reflect.StructField
	key, option string
}

func settingsOf(t reflect.Type) (settings []setting) {
	for _, field := range reflect.VisibleFields(t) {
		if key, option, _ := strings.Cut(field.Tag.Get("yaml"), ","); key != "" {
			settings = append(settings, setting{field, key, option})
		}
	}
	return settings
}

func (d *decoder) mapping(n *yaml.Node, v reflect.Value, name string) {
	var keys []string
	fields := map[string]reflect.StructField{}
	for _, s := range settingsOf(v.Type()) {
		keys, fields[s.key] = append(keys, s.key), s.StructField
		if s.option == "short" && (n.Kind == yaml.ScalarNode || s.Type.Kind() == reflect.Slice && s.Type.Elem() == reflect.TypeFor[Literal]()) {
			n = &yaml.Node{Kind: yaml.MappingNode, Line: n.Line, Content: []*yaml.Node{{Value: s.key, Line: n.Line}, n}}
		}
	}
	if n.Kind != yaml.MappingNode {
		d.errorf(n, "%s takes `key: value` pairs; its keys are %s", name, strings.Join(keys, ", "))
		return
	}
	place := d.place(n, v)
	for _, p := range d.pairs(n, 0) {
		key := p.key.Value
		field, known := fields[key]
		earlier, repeated := place.keys[key]
		switch {
		case !known && splitDecimal.MatchString(key): // the first half has the error
		case !known && (slices.Contains(keys, "password") || slices.Contains(keys, "token")) && Nearest(key, keys) == "":
			// An unquoted password with a comma in it ends up here.
			d.errorf(p.key, "unknown key in %s; put the password or token in quotes, and use only the keys %s", name, strings.Join(keys, ", "))
		case !known:
			d.errorf(p.key, "unknown key %q in %s; %s", key, name, Suggest(key, keys))
		case repeated && field.Type.Kind() != reflect.Slice:
			d.errorf(p.key, "%q is already given at %s:%d; remove one", key, earlier.File, earlier.Line)
		default:
			place.keys[key] = d.pos(p.key)
			d.field(p.value, v.FieldByIndex(field.Index), field.Tag, key)
		}
	}
}

// place returns v's Place, started at n if it is new.
func (d *decoder) place(n *yaml.Node, v reflect.Value) *Place {
	place := new(Place)
	if field := v.FieldByName("Place"); field.IsValid() {
		place, _ = reflect.TypeAssert[*Place](field.Addr())
	}
	if place.keys == nil {
		*place = Place{Pos: d.pos(n), keys: map[string]Pos{}}
	}
	return place
}

func (d *decoder) field(n *yaml.Node, v reflect.Value, tag reflect.StructTag, key string) {
	if !strings.HasSuffix(tag.Get("yaml"), ",named") {
		d.decode(n, v, key)
		if valid := strings.Fields(tag.Get("oneof")); len(valid) > 0 && v.String() != "" {
			if v.SetString(strings.ReplaceAll(strings.ToLower(v.String()), "_", "-")); !slices.Contains(valid, v.String()) {
				d.errorf(n, "unknown %s %q; %s", key, v.String(), Suggest(v.String(), valid))
			}
		}
		return
	}
	if n.Kind != yaml.MappingNode && !isNull(n) {
		d.errorf(n, "%s takes `name: ...` pairs, with no dashes before them", key)
		return
	}
	for _, p := range d.pairs(n, 0) {
		item := reflect.New(v.Type().Elem().Elem())
		item.Elem().FieldByName("Name").SetString(p.key.Value)
		d.place(p.key, item.Elem())
		d.decode(p.value, item.Elem(), p.key.Value)
		v.Set(reflect.Append(v, item))
	}
}
