package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func load(t *testing.T, files ...string) (*Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	for i := 0; i < len(files); i += 2 {
		if err := os.MkdirAll(filepath.Dir(files[i]), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(files[i], []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(files[0])
}

func TestDefaultsIncludesAndVariables(t *testing.T) {
	t.Setenv("BROKERS", "b:1, a:2")
	t.Setenv("TRICKY", "x: [y] # z")
	c, err := load(t, "etc/main.yaml", "\ufeff"+strings.ReplaceAll(`
include: [tables/*.yaml]
batching: {max_records: "${UNSET:-1_000}"}
sources:
  events: {kafka: &kafka {brokers: "${BROKERS}", topics: t, group: "${TRICKY}"}, batching: {max_age: 1m30s}}
  more: {kafka: {<<: *kafka, topics: [u]}, table: events}
`, "\n", "\r\n"), "etc/tables/a.yaml", "tables:\n  events:\n", "etc/tables/b.yaml", "tables: {other: {columns: {n: INT64}}}")
	if err != nil {
		t.Fatal(err)
	}
	first, second := c.Sources[0], c.Sources[1]
	if c.Lake != "etc/lake" || c.Memory != 512<<20 || first.Table.Name != "events" ||
		first.Batching != (Batching{256 << 20, 1000, Duration(90 * time.Second)}) || first.Kafka.Group != "x: [y] # z" ||
		strings.Join(second.Kafka.Brokers, " ") != "a:2 b:1" || second.Kafka.Topics[0] != "u" ||
		!c.Table("events").Raw() || c.Table("other").Columns[0].Type.String() != "long" {
		t.Errorf("got %+v, %+v, %+v", c, first, second.Kafka)
	}
}

func TestEventHubs(t *testing.T) {
	const key = "Endpoint=sb://ns.servicebus.windows.net/;SharedAccessKeyName=n;SharedAccessKey=abc+def=;EntityPath=Audit"
	c, err := load(t, "c.yaml", `
sources:
  a: {event_hubs: {connection_string: "`+key+`"}}
  b: {event_hubs: {namespace: ns, hub: h}, table: a}
tables: {a: {}}`)
	if err != nil {
		t.Fatal(err)
	}
	a, b := c.Sources[0].Kafka, c.Sources[1].Kafka
	if a.Brokers[0] != "ns.servicebus.windows.net:9093" || a.Topics[0] != "audit" || !a.TLS.On() || a.SASL.Username != "$ConnectionString" || a.SASL.Password != key ||
		b.Brokers[0] != a.Brokers[0] || b.SASL.EntraScope != "https://ns.servicebus.windows.net/.default" || !strings.Contains(strings.Join(c.Secrets(), " ")+" ", " abc+def= ") {
		t.Errorf("got %+v and %+v", a, b)
	}
}

func TestErrorsNamePlaceCauseAndFix(t *testing.T) {
	const raw = "\ntables: {a: {}}"
	for text, want := range map[string]string{
		"lake: x\ntabels: {}":                                                                           `c.yaml:2: unknown key "tabels" in the config; did you mean "tables"?`,
		"tables:\n  a:\n    columns: {x: decimal(12,2)}":                                                `c.yaml:3: type: "decimal(12" needs a precision and a scale; write "decimal(12,2)", with the quotes`,
		"tables:\n  a:\n    columns: {x: float}":                                                        `c.yaml:3: unknown type "float"; did you mean "real"?`,
		"tables:\n  a:\n    columns: {x:long}":                                                          `with a space after the colon`,
		"tables:\n  a:\n    columns:\n      - x: long":                                                  `c.yaml:4: columns takes`,
		"tables:\n  a: {columns: {x: int, X: int}}":                                                     `column X is already defined`,
		"tables:\n  a: {columns: {a b: int}}":                                                           `from: '.["a b"]'`,
		"tables:\n  a: {columns: {x: {type: int, format: unix_s}}}":                                     `format is for datetime and date`,
		"tables:\n  a: {columns: {x: {type: date, format: yyyy-MM-dd}}}":                                `strptime pattern`,
		"tables:\n  a: {columns: {x: {type: date, timezone: Mars}}}":                                    `unknown time zone "Mars"`,
		"tables:\n  a: {columns: {day: real}, partition_by: [day]}":                                     `cannot name a folder`,
		"tables:\n  a: {columns: {day: date}, partition_by: [dya]}":                                     `did you mean "day"?`,
		"tables:\n  a: {}\n  a: {}":                                                                     `c.yaml:3: "a" is already given on line 2`,
		"tables:\n  ../a: {}":                                                                           `table name "../a"`,
		"tables:\n  a: {store: false}":                                                                  `its records would be lost`,
		"tables:\n  a: {store: false}\n  b: {policies: [{source: a, query: ., enabled: false}]}":        `no enabled policy`,
		"tables:\n  a: {columns: {x: {type: date, format: '%b %d'}}}":                                   `has no year`,
		"tables:\n  a: {store: maybe}":                                                                  `not true or false`,
		"tables:\n\ta: {}":                                                                              `indent with spaces`,
		"tables:\n  a:\n    policies:\n    - {source: a, query: {id}}":                                  `c.yaml:4: query: YAML read this jq as its own list or mapping; put it in single quotes`,
		"tables:\n  a: {policies: [{source: b, query: .}]}\n  b: {policies: [{source: a, query: .}]}":   `policies form a cycle: a -> b -> a`,
		"tables:\n  a: {}\n  b: {policies: [{source: a, query: .}, {source: a, query: .}]}":             `a name of its own`,
		"functions: |\n  def a: 1;\n  def b: \"${KEY}\";":                                               "c.yaml:3: ${NAME} is not expanded inside jq; write the value here, or put it in a lookup\n    def b: \"${KEY}\";\n            ^",
		"lake: ${STREAMER_UNSET}":                                                                       `c.yaml:1: lake: the environment variable STREAMER_UNSET is not set`,
		"batching: {max_age: 30}":                                                                       `write one with a unit`,
		"memory: 512":                                                                                   `give at least 128 MiB`,
		"include: missing.yaml":                                                                         `no file missing.yaml`,
		"a: &a {<<: *a}\nlimits: {<<: *a}":                                                              `unknown key`,
		"sources: {b: {kafka: {brokers: [h], topics: [t]}, table: zzzzz}}" + raw:                        "add `zzzzz: {}` there",
		"sources: {a: {kafka: {brokers: ['ssl://h:1'], topics: [t]}}}" + raw:                            `with no scheme`,
		"sources: {a: {kafka: {brokers: [h], topics: ['logs-*']}}}" + raw:                               `use topic_pattern`,
		"sources: {a: {kafka: {brokers: [h], topics: [t], start: now}}}" + raw:                          `not earliest, latest or a time`,
		"sources: {a: {kafka: {brokers: [h], topics: [t], sasl: {mechanism: PLAIN}}}}" + raw:            `plain needs a username and a password`,
		"sources: {a: {kafka: {brokers: [h], topics: [t], sasl: {password: one,hunter2hunter}}}}" + raw: `put the password or token in quotes`,
		"sources: {a: {event_hubs: {connection_string: hunter2}}}" + raw:                                `connection_string must read Endpoint=`,
	} {
		if _, err := load(t, "c.yaml", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
