package config

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"

	"golang.org/x/text/encoding/htmlindex"
)

// Format names a way to turn bytes into records.
type Format string

// The formats. PSV, SCSV and SOHSV are CSV with another separator; TSVE is TSV with backslash escapes.
const (
	JSON     Format = "json"
	Text     Format = "text"
	Raw      Format = "raw"
	CSV      Format = "csv"
	TSV      Format = "tsv"
	TSVE     Format = "tsve"
	PSV      Format = "psv"
	SCSV     Format = "scsv"
	SOHSV    Format = "sohsv"
	W3C      Format = "w3clogfile"
	Avro     Format = "avro"
	Protobuf Format = "protobuf"
	Parquet  Format = "parquet"
)

// Separators has the separator of each format that is a kind of CSV.
var Separators = map[Format]byte{CSV: ',', TSV: '\t', TSVE: '\t', PSV: '|', SCSV: ';', SOHSV: 1, W3C: ' '}

var formats = []Format{JSON, Text, Raw, CSV, TSV, TSVE, PSV, SCSV, SOHSV, W3C, Avro, Protobuf, Parquet}

var formatAliases = map[string]Format{"jsonl": JSON, "ndjson": JSON, "multijson": JSON, "txt": Text, "log": Text, "pb": Protobuf}

// ParseFormat reads a format's name or alias, in any case.
func ParseFormat(name string) (Format, error) {
	format := cmp.Or(formatAliases[strings.ToLower(name)], Format(strings.ToLower(name)))
	if slices.Contains(formats, format) {
		return format, nil
	}
	return "", Errorf("unknown format %q; %s", name, Suggest(name, formatNames()))
}

func formatNames() (names []string) {
	for _, f := range formats {
		names = append(names, string(f))
	}
	return names
}

// FormatOf returns the format that a file's name suggests, passing over that of its compression; else "".
func FormatOf(name string) Format {
	name = strings.ToLower(name)
	for _, compressed := range []string{".gz", ".zst", ".zip"} {
		name = strings.TrimSuffix(name, compressed)
	}
	format, _ := ParseFormat(strings.TrimPrefix(path.Ext(name), "."))
	return format
}

// Choice is a fixed name, or jq over $meta that picks one of Allow for each message.
type Choice struct {
	Place
	Name  string   `yaml:"name,short" help:"The fixed choice"`
	From  JQ       `yaml:"from" help:"jq over $meta that chooses for each message"`
	Allow []string `yaml:"allow" help:"What from may choose"`
}

// Names lists what can be chosen.
func (c *Choice) Names() []string {
	if c.Name != "" {
		return []string{c.Name}
	}
	return c.Allow
}

// Reading is how bytes become records, beside their format.
type Reading struct {
	Header    *bool     `yaml:"header" help:"Whether CSV starts with a header (files do, messages do not)"`
	Separator Separator `yaml:"separator" help:"CSV's separator: one ASCII character, or tab"`
	Encoding  Encoding  `yaml:"encoding" help:"The text's character set, such as windows-1252 (UTF-8)"`
	Schema    string    `yaml:"schema" help:"An .avsc or .proto file"`
	Message   string    `yaml:"message" help:"The type in the .proto file"`
	Registry  *Registry `yaml:"registry" help:"A Confluent schema registry"`
}

// Separator is CSV's separator; zero leaves it to the format or the file.
type Separator byte

// UnmarshalText takes one ASCII character, or "tab".
func (s *Separator) UnmarshalText(text []byte) error {
	if string(text) == "tab" || string(text) == `\t` {
		text = []byte("\t")
	}
	if len(text) != 1 || text[0] == 0 || strings.ContainsAny(string(text), "\"\r\n") {
		return Errorf("%q is not a separator; give one ASCII character in quotes, or tab", text)
	}
	*s = Separator(text[0])
	return nil
}

// Encoding is a character set's name on the web, such as windows-1252; empty is UTF-8.
type Encoding string

// UnmarshalText checks the name.
func (e *Encoding) UnmarshalText(text []byte) error {
	encoding, err := htmlindex.Get(string(text))
	if err != nil {
		return Errorf("unknown encoding %q; use a name such as utf-8, utf-16le, windows-1252 or shift_jis", text)
	}
	name, _ := htmlindex.Name(encoding)
	*e = Encoding(strings.TrimSuffix(name, "utf-8")) // whose decoder would replace bad bytes without a word
	return nil
}

// Registry is a Confluent schema registry. A bare address stands for {url: ADDRESS}.
type Registry struct {
	Place
	URL      string `yaml:"url,short" schema:"required" help:"Its address"`
	Username string `yaml:"username" help:"For basic authentication"`
	Password string `yaml:"password" help:"For basic authentication. Give it as ${NAME}"`
	Token    string `yaml:"token" help:"A bearer token. Give it as ${NAME}"`
	TLS      TLS    `yaml:"tls" help:"How to encrypt"`
}

// Key is how a message's key is decoded. It shares its source's registry.
type Key struct {
	Place
	Format  string `yaml:"format,short" oneof:"text raw json avro protobuf" help:"How keys are written (text)"`
	Schema  string `yaml:"schema" help:"An .avsc or .proto file for keys"`
	Message string `yaml:"message" help:"The type in the .proto file"`
}

// Files is a folder or bucket prefix to watch.
type Files struct {
	Place
	URL    string   `yaml:"url,short" schema:"required" help:"A folder, or a bucket and prefix"`
	Prefix string   `yaml:"prefix" help:"Only files whose path starts so"`
	Suffix string   `yaml:"suffix" help:"Only files whose name ends so"`
	Settle Duration `yaml:"settle" help:"How long a file must be unchanged (5s)"`
	Every  Duration `yaml:"every" help:"How often to look (5s)"`
}

func (v *validator) choice(c *Choice, key string) {
	routed := c.From.Text != "" || len(c.Allow) > 0
	v.require(!routed || c.Name == "" && c.From.Text != "" && len(c.Allow) > 0, c.Pos,
		"%s takes a name, or {from: JQ, allow: [NAME, ...]} to choose one for each message", key)
}

func (v *validator) reading(s *Source) {
	v.choice(&s.Table, "table")
	v.choice(&s.Format, "format")
	for _, name := range s.Table.Names() {
		v.tableExists(name, s.At("table"))
	}
	v.require(s.Files == nil || s.Format.From.Text == "", s.At("format"), "a file's format is fixed, or follows from its name; remove from")
	for _, name := range s.Format.Names() {
		format, err := ParseFormat(name)
		v.require(err == nil, s.At("format"), "%v", err)
		v.require(s.Files != nil || format != Parquet && format != W3C, s.At("format"), "%s is a format of files, not of messages", format)
		v.require(format != Protobuf || s.Schema != "" || s.Registry != nil, s.At("format"), "protobuf needs a schema (a .proto file) or a registry")
	}
	v.require(s.Schema == "" || s.Registry == nil, s.At("schema"), "give a schema file or a registry, not both")
	if format := Format(s.Key.Format); format == Avro || format == Protobuf {
		v.require(s.Key.Schema != "" || s.Registry != nil, s.At("key"), "a key in %s needs its own schema, or the source's registry", format)
	}
	if r := s.Registry; r != nil {
		address, err := url.Parse(r.URL)
		v.require(err == nil && strings.HasPrefix(address.Scheme, "http") && address.Host != "" && address.User == nil, s.At("registry"),
			"registry: write an address such as https://HOST:8081, and give credentials as username and password")
	}
}
