package config

import (
	"cmp"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"streamer/internal/table"
)

// Lookup is reference data that jq reads with lookup(NAME; KEY).
type Lookup struct {
	Place
	Name       string
	File       string   `yaml:"file" help:"A CSV, JSON, Parquet, Avro or mmdb file, read again when it changes"`
	URL        string   `yaml:"url" help:"Such a file at an http(s) address or in a bucket"`
	Table      string   `yaml:"table" help:"A table of the lake, of which each key's latest row counts"`
	Match      string   `yaml:"match" help:"The column that must equal the key"`
	Range      []string `yaml:"range" help:"A column of CIDR blocks, or [FROM, TO]: two columns of numbers, times or addresses"`
	End        string   `yaml:"end" oneof:"inclusive exclusive" help:"Whether TO itself is in the range (inclusive)"`
	Fields     []string `yaml:"fields" help:"The other columns to keep (all)"`
	MaxMatches Count    `yaml:"max_matches" help:"Above 1, lookup gives an array of up to so many objects (1)"`
	Every      Duration `yaml:"every" help:"How often to look for a change: 5m for a url, 1s for a table"`
	Format     string   `yaml:"format" oneof:"json csv tsv psv scsv parquet avro mmdb" help:"The file's format, if its name does not tell"`
	Encoding   Encoding `yaml:"encoding" help:"The file's character set (UTF-8)"`
}

// Secret is a key that builtins such as hmac use by name. jq never sees its value.
type Secret struct {
	Place
	Name  string
	Value string `yaml:"value,short" help:"The key, usually as ${NAME} from the environment"`
}

const mmdb = "mmdb"

// IsMMDB reports whether the lookup is a MaxMind DB file, which has its own index of addresses.
func (l *Lookup) IsMMDB() bool { return l.Format == mmdb }

// Keys lists the columns that a key is compared with.
func (l *Lookup) Keys() []string {
	if l.Match != "" {
		return []string{l.Match}
	}
	return l.Range
}

// Columns lists every column that the settings name.
func (l *Lookup) Columns() []string { return slices.Concat(l.Keys(), l.Fields) }

// Origin returns the position of the setting that says where the data is.
func (l *Lookup) Origin() Pos {
	switch {
	case l.URL != "":
		return l.At("url")
	case l.Table != "":
		return l.At("table")
	default:
		return l.At("file")
	}
}

// Lookup returns the named lookup, or nil.
func (c *Config) Lookup(name string) *Lookup {
	if i := slices.IndexFunc(c.Lookups, func(l *Lookup) bool { return l.Name == name }); i >= 0 {
		return c.Lookups[i]
	}
	return nil
}

// LookupNames lists the lookups in the order of the file.
func (c *Config) LookupNames() (names []string) {
	for _, l := range c.Lookups {
		names = append(names, l.Name)
	}
	return names
}

// LookupMemory is what all lookups together may take. A refresh holds the old snapshot beside the new one.
func (c *Config) LookupMemory() int64 { return c.Heap() / 4 }

func (l *Lookup) paths() []*string { return []*string{&l.File} }

// enrichmentSecrets lists the named secrets, which no output may show.
func (c *Config) enrichmentSecrets() (secrets []string) {
	for _, s := range c.NamedSecrets {
		secrets = append(secrets, s.Value)
	}
	return secrets
}

func (v *validator) enrichment() {
	lookups, secrets := map[string]Pos{}, map[string]Pos{}
	for _, s := range v.config.NamedSecrets {
		v.name("secret", s.Name, s.Pos, secrets)
		v.require(s.Value != "", s.Pos, `secret %s is empty; give it a value, as in %s: "${KEY}"`, s.Name, s.Name)
	}
	for _, l := range v.config.Lookups {
		v.name("lookup", l.Name, l.Pos, lookups)
		l.MaxMatches = cmp.Or(l.MaxMatches, 1)
		if v.lookupOrigin(l) {
			v.lookupKeys(l)
		}
	}
}

func (v *validator) lookupOrigin(l *Lookup) bool {
	given := slices.DeleteFunc([]string{l.File, l.URL, l.Table}, func(origin string) bool { return origin == "" })
	if !v.require(len(given) == 1, l.Pos, "lookup %s needs one of file, url and table, as in {file: services.csv, match: service}", l.Name) {
		return false
	}
	name := l.File
	switch {
	case l.Table != "":
		l.Every = cmp.Or(l.Every, Duration(time.Second))
		v.lookupTable(l)
	case l.URL != "":
		l.Every = cmp.Or(l.Every, Duration(5*time.Minute))
		address, err := url.Parse(l.URL)
		if !v.require(err == nil && slices.Contains([]string{"http", "https", "s3", "azblob", "gs"}, address.Scheme), l.Origin(),
			"url: start with https://, http://, s3://, azblob:// or gs://; for a path use file") {
			return false
		}
		name = address.Path
	default:
		v.require(!IsURL(l.File), l.Origin(), "file takes a path; for an address use url")
		v.require(l.Every == 0, l.At("every"), "a file is read again whenever it changes; remove every")
	}
	if l.Format == "" && strings.EqualFold(path.Ext(name), "."+mmdb) {
		l.Format = mmdb
	}
	return true
}

// lookupTable checks what the config can tell. A table that it lacks may still be in the lake.
func (v *validator) lookupTable(l *Lookup) {
	v.require(l.Format == "" && l.Encoding == "", l.Origin(), "format and encoding are for files; remove them")
	t := v.config.Table(l.Table)
	if t == nil || !v.require(t.Stored(), l.Origin(), "table %s has store: false, so it has no rows to look up; store it", t.Name) || t.Raw() || t.Evolve {
		return
	}
	names := []string{table.IngestedAt, table.Batch}
	for _, c := range t.Columns {
		names = append(names, c.Name)
	}
	for _, name := range l.Columns() {
		v.require(slices.Contains(names, name), l.Pos, "lookup %s: table %s has no column %q; %s", l.Name, t.Name, name, Suggest(name, names))
	}
}

func (v *validator) lookupKeys(l *Lookup) {
	if l.IsMMDB() {
		v.require(len(l.Columns()) == 0 && l.MaxMatches == 1, l.Pos, "an mmdb file has one record for each address; remove match, range, fields and max_matches")
		return
	}
	const mostMatches = 1000
	v.require((l.Match != "") != (len(l.Range) > 0), l.Pos, "lookup %s needs either a match column or a range, as in match: service, range: network or range: [from, to]", l.Name)
	v.require(len(l.Range) <= 2, l.At("range"), "range takes one column of CIDR blocks, or two as [from, to]")
	v.require(l.End == "" || len(l.Range) == 2, l.At("end"), "end is for a range of two columns; remove it")
	v.require(l.MaxMatches <= mostMatches, l.At("max_matches"), "max_matches: give at most %d", mostMatches)
}
