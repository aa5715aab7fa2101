package config

import (
	"cmp"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// Kafka says which topics to read, and how to reach them.
type Kafka struct {
	Place
	Brokers        []string `yaml:"brokers" schema:"required" help:"HOST:PORT of each"`
	Topics         []string `yaml:"topics" help:"The topics to read"`
	TopicPattern   string   `yaml:"topic_pattern" help:"Instead of topics, a regular expression that whole names must match"`
	Group          string   `yaml:"group" help:"The consumer group (streamer-LAKE_ID-SOURCE)"`
	Start          Start    `yaml:"start" help:"Where a topic is first read from: earliest, latest or a time (earliest)"`
	TLS            TLS      `yaml:"tls" help:"true, or how to encrypt"`
	SASL           SASL     `yaml:"sasl" help:"How to authenticate"`
	SessionTimeout Duration `yaml:"session_timeout" help:"How long the group waits for a silent instance (6s)"`
	Balancer       string   `yaml:"balancer" oneof:"cooperative-sticky sticky range roundrobin" help:"How the group shares partitions (cooperative-sticky)"`
}

// The SASL mechanisms.
const (
	Plain       = "plain"
	Scram256    = "scram-sha-256"
	Scram512    = "scram-sha-512"
	OAuthBearer = "oauthbearer"
	MSKIAM      = "aws-msk-iam"
)

// SASL configures authentication.
type SASL struct {
	Place
	Mechanism string `yaml:"mechanism,short" oneof:"plain scram-sha-256 scram-sha-512 oauthbearer aws-msk-iam" help:"The SASL mechanism"`
	Username  string `yaml:"username" help:"For plain and scram"`
	Password  string `yaml:"password" help:"For plain and scram. Give it as ${NAME}"`

	// A bearer token comes from one of Token, TokenFile, TokenURL and EntraScope.
	Token        string   `yaml:"token" help:"For oauthbearer. Give it as ${NAME}"`
	TokenFile    string   `yaml:"token_file" help:"A file with the token, read for each connection"`
	TokenURL     string   `yaml:"token_url" help:"Where to get a token with client_id and client_secret"`
	ClientID     string   `yaml:"client_id" help:"For token_url"`
	ClientSecret string   `yaml:"client_secret" help:"For token_url. Give it as ${NAME}"`
	Scopes       []string `yaml:"scopes" help:"For token_url"`
	EntraScope   string
}

// EventHubs says which hub to read. Without a connection string it uses the machine's Entra identity.
type EventHubs struct {
	Place
	ConnectionString string `yaml:"connection_string" help:"One with a key. Give it as ${NAME}"`
	Namespace        string `yaml:"namespace" help:"Instead of a connection string: a name or host, reached with the machine's Entra identity"`
	Hub              string `yaml:"hub" help:"The hub (the connection string's EntityPath)"`
	Group            string `yaml:"group" help:"The consumer group (streamer-LAKE_ID-SOURCE)"`
	Start            Start  `yaml:"start" help:"Where the hub is first read from: earliest, latest or a time (earliest)"`
	TLS              TLS    `yaml:"tls" help:"How to encrypt"`
	Balancer         string `yaml:"balancer" oneof:"cooperative-sticky sticky range roundrobin" help:"How the group shares partitions (range)"`
	Headers          string `yaml:"headers"  oneof:"auto amqp text" help:"Whether headers are AMQP-encoded (auto)"`
}

// Pattern returns the regular expression that whole topic names must match, or "".
func (k *Kafka) Pattern() string {
	if k.TopicPattern == "" {
		return ""
	}
	return "^(?:" + k.TopicPattern + ")$"
}

// Secrets lists the texts that no output may show.
func (c *Config) Secrets() (secrets []string) {
	secrets = append(c.enrichmentSecrets(), c.paramSecrets()...)
	for _, t := range c.Tokens {
		secrets = append(secrets, t.Token)
	}
	for _, s := range c.Sources {
		if s.Registry != nil {
			secrets = append(secrets, s.Registry.Password, s.Registry.Token)
		}
		if s.Kafka != nil {
			secrets = append(secrets, s.Kafka.SASL.Password, s.Kafka.SASL.Token, s.Kafka.SASL.ClientSecret)
		}
		if s.EventHubs != nil {
			secrets = append(secrets, connectionStringParts(s.EventHubs.ConnectionString)["sharedaccesskey"])
		}
	}
	return secrets
}

var validTopic = regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`)

func (v *validator) source(s *Source) {
	v.reading(s)
	given := slices.DeleteFunc([]bool{s.Kafka != nil, s.EventHubs != nil, s.Files != nil}, func(is bool) bool { return !is })
	if !v.require(len(given) == 1, s.Pos,
		"source %s needs one of kafka: {brokers: [HOST:PORT], topics: [TOPIC]}, event_hubs: {connection_string: ..., hub: ...} and files: {url: FOLDER}", s.Name) {
		return
	}
	if s.Files != nil {
		v.require(s.Files.URL != "", s.At("files"), "files needs a url: a folder, or a bucket and prefix")
		return
	}
	if s.EventHubs != nil {
		if s.Kafka = v.eventHubs(s.EventHubs); s.Kafka == nil {
			return
		}
	}
	k := s.Kafka
	k.Brokers, k.Topics = splitLists(k.Brokers), splitLists(k.Topics)
	k.SessionTimeout = cmp.Or(k.SessionTimeout, Duration(6*time.Second))
	v.require(len(k.Brokers) > 0, k.Pos, "source %s needs brokers: [HOST:PORT]", s.Name)
	for _, broker := range k.Brokers {
		v.require(!strings.ContainsAny(broker, "/@") && (hasPort(broker) || !strings.Contains(broker, ":")), k.At("brokers"),
			"brokers: write each as HOST:PORT, with no scheme; tls and sasl have their own keys")
	}
	v.require((len(k.Topics) > 0) != (k.TopicPattern != ""), k.Pos, "source %s needs either topics: [TOPIC] or a topic_pattern", s.Name)
	for _, topic := range k.Topics {
		v.require(validTopic.MatchString(topic), k.At("topics"), "%q is not a topic name; for a regular expression use topic_pattern", topic)
	}
	_, err := regexp.Compile(k.TopicPattern)
	v.require(err == nil, k.At("topic_pattern"), `topic_pattern: %v; write a regular expression such as 'logs\..*'`, err)
	v.require((k.TLS.Cert == "") == (k.TLS.Key == ""), k.TLS.Pos, "tls: mutual TLS needs both cert and key")
	v.require(!strings.Contains(k.TLS.CA+k.TLS.Cert+k.TLS.Key, "-----BEGIN"), k.TLS.Pos, "tls: give the paths of PEM files, not their content")
	v.sasl(&k.SASL)
}

func hasPort(address string) bool {
	_, port, err := net.SplitHostPort(address)
	_, portErr := strconv.ParseUint(port, 10, 16)
	return err == nil && portErr == nil
}

// splitLists splits items such as "a:9092,b:9092", which is how an environment variable gives a list.
func splitLists(items []string) []string {
	split := strings.FieldsFunc(strings.Join(items, ","), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	slices.Sort(split)
	return slices.Compact(split)
}

func (v *validator) sasl(s *SASL) {
	switch s.Mechanism {
	case "":
		v.require(s.keys == nil, s.Pos, "sasl needs a mechanism: plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	case OAuthBearer:
		given := slices.DeleteFunc([]string{s.Token, s.TokenFile, s.TokenURL, s.EntraScope}, func(way string) bool { return way == "" })
		v.require(len(given) == 1 && (s.TokenURL == "" || s.ClientID != ""), s.Pos,
			"oauthbearer needs one of: token; token_file; or token_url with client_id and client_secret")
	case MSKIAM:
	default:
		v.require(s.Username != "" && s.Password != "", s.Pos, `%s needs a username and a password, as in password: "${KAFKA_PASSWORD}"`, s.Mechanism)
	}
}

func connectionStringParts(text string) map[string]string {
	parts := map[string]string{}
	for part := range strings.SplitSeq(text, ";") {
		key, value, _ := strings.Cut(strings.TrimSpace(part), "=") // a key may end in =
		parts[strings.ToLower(key)] = value
	}
	return parts
}

// eventHubs works out the settings of the service's Kafka endpoint. Its errors quote no part of the connection string.
func (v *validator) eventHubs(e *EventHubs) *Kafka {
	if !v.require((e.ConnectionString == "") != (e.Namespace == ""), e.Pos, "event_hubs needs either a connection_string, or a namespace to use an Entra identity") {
		return nil
	}
	k := &Kafka{Place: e.Place, Group: e.Group, Start: e.Start, TLS: e.TLS, Balancer: cmp.Or(e.Balancer, "range"), SessionTimeout: Duration(30 * time.Second)}
	if k.TLS.keys == nil {
		k.TLS.Place = e.Place
	}
	host, hub := e.Namespace, e.Hub
	if e.ConnectionString != "" {
		parts, pos := connectionStringParts(e.ConnectionString), e.At("connection_string")
		endpoint, err := url.Parse(parts["endpoint"])
		if !v.require(parts["sharedaccesssignature"] == "", pos, "the Kafka endpoint takes no SharedAccessSignature; use a connection string with a key") ||
			!v.require(err == nil && endpoint.Host != "" && parts["sharedaccesskeyname"] != "" && parts["sharedaccesskey"] != "", pos,
				"connection_string must read Endpoint=sb://NAMESPACE.servicebus.windows.net/;SharedAccessKeyName=...;SharedAccessKey=...") {
			return nil
		}
		host, hub = endpoint.Host, cmp.Or(hub, parts["entitypath"])
		v.require(strings.EqualFold(hub, cmp.Or(parts["entitypath"], hub)), e.At("hub"), "the connection string's EntityPath is another hub; remove hub, or use the namespace's key")
		k.SASL = SASL{Mechanism: Plain, Username: "$ConnectionString", Password: strings.TrimSpace(e.ConnectionString)}
	} else if !strings.ContainsAny(host, ".:") {
		host += ".servicebus.windows.net"
	}
	if !hasPort(host) {
		host += ":9093"
	}
	if name, _, _ := net.SplitHostPort(host); e.Namespace != "" {
		k.SASL = SASL{Mechanism: OAuthBearer, EntraScope: "https://" + name + "/.default"}
	}
	// The service keeps hub names in lower case.
	k.Brokers, k.Topics = []string{host}, []string{strings.ToLower(hub)}
	if !v.require(hub != "", e.Pos, "event_hubs needs a hub, since the connection string names none") {
		return nil
	}
	return k
}
