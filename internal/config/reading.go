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

var formatAliases = map[string]Format{"jsonl": JSON, "ndjson": JSON, "multijson": JSON, "txt": Text, "log": Text, "pb": Protobuf}

// ParseFormat reads a format's name or alias, in any case.
func ParseFormat(name string) (Format, error) {
	formats := []Format{JSON, Text, Raw, CSV, TSV, TSVE, PSV, SCSV, SOHSV, W3C, Avro, Protobuf, Parquet}
	format := cmp.Or(formatAliases[strings.ToLower(name)], Format(strings.ToLower(name)))
	if slices.Contains(formats, format) {
		return format, nil
	}
	var names []string
	for _, f := range formats {
		names = append(names, string(f))
	}
	return "", Errorf("unknown format %q; %s", name, Suggest(name, names))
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
	Name  string   `yaml:"name,short"`
	From  JQ       `yaml:"from"`
	Allow []string `yaml:"allow"`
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
	// Header is whether CSV starts with one. Unset, files do and messages do not.
	Header    *bool     `yaml:"header"`
	Separator Separator `yaml:"separator"`
	Encoding  Encoding  `yaml:"encoding"`
	// Schema is an .avsc or .proto file, and Message a type in the latter.
	Schema   string    `yaml:"schema"`
	Message  string    `yaml:"message"`
	Registry *Registry `yaml:"registry"`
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
	URL      string `yaml:"url,short"`
	Username string `yaml:"username"`
	Password string `yaml:"password"`
	Token    string `yaml:"token"`
	TLS      TLS    `yaml:"tls"`
}

// Key is how a message's key is decoded. It shares its source's registry.
type Key struct {
	Place
	Format  string `yaml:"format,short" oneof:"text raw json avro protobuf"`
	Schema  string `yaml:"schema"`
	Message string `yaml:"message"`
}

// Files is a folder or bucket prefix to watch.
type Files struct {
	Place
	URL    string `yaml:"url,short"`
	Prefix string `yaml:"prefix"`
	Suffix string `yaml:"suffix"`
	// Settle is how long a file must be unchanged, and Every how often to look.
	Settle Duration `yaml:"settle"`
	Every  Duration `yaml:"every"`
}

// Token lets its bearer use the HTTP API.
type Token struct {
	Place
	Name  string
	Token string `yaml:"token,short"`
	Role  string `yaml:"role" oneof:"ingestor"`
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
