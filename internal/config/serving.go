package config

import (
	"cmp"
	"crypto/tls"
	"slices"
)

// Serving configures the daemon's HTTP side.
type Serving struct {
	Listen string    `yaml:"listen" help:"HOST:PORT where run serves HTTP, or off (127.0.0.1:9464)"`
	Tokens []*Token  `yaml:"tokens,named" help:"Who may use the HTTP API, by name"`
	TLS    ServerTLS `yaml:"tls" help:"Serve HTTPS on listen"`
}

// ServerTLS is the daemon's own certificate.
type ServerTLS struct {
	Cert string `yaml:"cert" help:"The certificate and its chain, a PEM file"`
	Key  string `yaml:"key" help:"The private key, a PEM file"`
}

// Load reads the files.
func (t ServerTLS) Load() (*tls.Certificate, error) {
	certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
	return &certificate, err
}

// Kind names where a source reads from: kafka, event_hubs or files.
func (s *Source) Kind() string {
	switch {
	case s.EventHubs != nil:
		return "event_hubs"
	case s.Kafka != nil:
		return "kafka"
	default:
		return "files"
	}
}

// The roles of tokens.
const (
	Viewer   = "viewer"
	Ingestor = "ingestor"
	Admin    = "admin"
)

// Token lets its bearer use the HTTP API.
type Token struct {
	Place
	Name  string
	Token string `yaml:"token,short" help:"At least 16 characters. Give it as ${NAME}"`
	Role  string `yaml:"role" oneof:"viewer ingestor admin" help:"viewer reads, ingestor sends records, admin does both and runs jobs and the playground (ingestor)"`
}

// May reports whether the token has a role's rights.
func (t *Token) May(role string) bool { return t.role() == Admin || t.role() == role }

func (t *Token) role() string { return cmp.Or(t.Role, Ingestor) }

func (s *Serving) paths() []*string { return []*string{&s.TLS.Cert, &s.TLS.Key} }

func (v *validator) serving() {
	c := v.config
	v.require(c.Listen == "" || c.Listen == ListenOff || hasPort(c.Listen), c.At("listen"), `listen: write HOST:PORT, such as 127.0.0.1:9464, or "off"`)
	v.require((c.TLS.Cert == "") == (c.TLS.Key == ""), c.At("tls"), "tls needs both cert and key, each a PEM file")
	for i, t := range c.Tokens {
		const shortest = 16
		v.require(len(t.Token) >= shortest, t.Pos, "token %s must have at least %d characters; make one with `openssl rand -hex 16`", t.Name, shortest)
		v.require(!slices.ContainsFunc(c.Tokens[:i], func(other *Token) bool { return other.Token == t.Token && other.role() != t.role() }), t.Pos,
			"token %s has the same value as one with another role; give each its own", t.Name)
	}
}
