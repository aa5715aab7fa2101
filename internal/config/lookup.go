package config

import "cmp"

// Lookup is reference data that jq reads with lookup(NAME; KEY).
type Lookup struct {
	Place
	Name       string
	File       string   `yaml:"file"`
	Match      string   `yaml:"match"`
	Fields     []string `yaml:"fields"`
	Encoding   Encoding `yaml:"encoding"`
	MaxMatches Count    `yaml:"max_matches"`
}

// Secret is a key that builtins such as hmac use by name. jq never sees its value.
type Secret struct {
	Place
	Name  string
	Value string `yaml:"value,short"`
}

func (l *Lookup) paths() []*string { return []*string{&l.File} }

// enrichmentSecrets lists the texts of lookups and secrets that no output may show.
func (c *Config) enrichmentSecrets() (secrets []string) {
	for _, s := range c.NamedSecrets {
		secrets = append(secrets, s.Value)
	}
	return secrets
}

func (v *validator) enrichment() {
	taken := map[string]Pos{}
	for _, l := range v.config.Lookups {
		v.name("lookup", l.Name, l.Pos, taken)
		l.MaxMatches = cmp.Or(l.MaxMatches, 1)
		v.require(l.File != "" && l.Match != "", l.Pos, "lookup %s needs a file and a match column, as in {file: services.csv, match: service}", l.Name)
	}
}
