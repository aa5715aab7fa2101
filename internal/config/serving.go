package config

// Serving configures the daemon's HTTP side.
type Serving struct {
	Listen string   `yaml:"listen" help:"HOST:PORT where run serves HTTP, or off (127.0.0.1:9464)"`
	Tokens []*Token `yaml:"tokens,named" help:"Who may use the HTTP API, by name"`
}

// Token lets its bearer use the HTTP API.
type Token struct {
	Place
	Name  string
	Token string `yaml:"token,short" help:"At least 16 characters. Give it as ${NAME}"`
	Role  string `yaml:"role" oneof:"ingestor" help:"What the bearer may do"`
}

func (s *Serving) paths() []*string { return nil }

func (v *validator) serving() {
	c := v.config
	v.require(c.Listen == "" || c.Listen == ListenOff || hasPort(c.Listen), c.At("listen"), `listen: write HOST:PORT, such as 127.0.0.1:9464, or "off"`)
	for _, t := range c.Tokens {
		const shortest = 16
		v.require(len(t.Token) >= shortest, t.Pos, "token %s must have at least %d characters; make one with `openssl rand -hex 16`", t.Name, shortest)
	}
}
