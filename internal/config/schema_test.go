package config

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"
)

func TestCheckedInSchemaIsCurrent(t *testing.T) {
	if kept, err := os.ReadFile("../../docs/config.schema.json"); err != nil || !bytes.Equal(kept, JSONSchema()) {
		t.Fatalf("run `go run ./cmd/streamer schema > docs/config.schema.json` (%v)", err)
	}
}

func schemaValidator(t *testing.T) func(text []byte) error {
	t.Helper()
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(JSONSchema()))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("config.schema.json", document) != nil {
		t.Fatal(err)
	}
	compiled, err := compiler.Compile("config.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return func(text []byte) error {
		var parsed any
		if err := yaml.Unmarshal(text, &parsed); err != nil {
			t.Fatal(err)
		}
		asJSON, err := json.Marshal(parsed) // to an editor a time is text
		if err = cmp.Or(err, json.Unmarshal(asJSON, &parsed)); err != nil {
			t.Fatal(err)
		}
		return compiled.Validate(parsed)
	}
}

func TestSchemaTakesEveryExample(t *testing.T) {
	validate := schemaValidator(t)
	examples, _ := filepath.Glob("../../examples/*/config.yaml")
	if len(examples) == 0 {
		t.Fatal("no examples")
	}
	for _, path := range append(examples, "../../config.yaml") {
		text, err := os.ReadFile(path)
		if err == nil {
			err = validate(text)
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSchemaAgreesWithLoading(t *testing.T) {
	validate := schemaValidator(t)
	source := func(keys string) string { return "tables: {a: }\nsources: {a: {" + keys + "}}" }
	kafka := func(keys string) string { return source("kafka: {brokers: h, topics: t, " + keys + "}") }
	column := func(text string) string { return "tables: {a: {columns: {x: " + text + "}}}" }
	for valid, texts := range map[bool][]string{
		true: {
			"", "listen: off\nmemory: 1.5 GB\nmax_failure_rate: 5%\njournal_retention: P7D", "batching: {max_records: 1_000, max_age: '00:00:30', max_size: 1000}",
			"batching: {max_records: '${N:-5}'}\nfunctions: ['def a: 1;']\nsecrets: {a: 12345678901234567890123456789012}", "failures: {payload: '${P:-omit}', retention: 7d}",
			column("INT64"), column("'decimal(12, 2)'"), column("{type: real, decimal_mark: ',', ordinal: 0, required: True}"), column("{type: int, from: 1}"),
			kafka("tls: true, sasl: {mechanism: SCRAM_SHA_256, username: u, password: 1234}, start: '2027-01-02'"), kafka("sasl: aws-msk-iam, tls: {ca: x}"),
			source("files: inbox, format: NDJSON, table: {from: $meta.file, allow: a}"),
			"tables: {a: {compact: true, keep_replaced: 0, order_by: _offset desc}, b: {policies: {source: a, query: ., backfill: yes}}}",
		},
		false: {
			"tabels: {}", "tables: [a]", "memory: lots", "batching: {max_age: 30}", "batching: {max_records: 0}", "failures: {payload: drop}", "lake: {path: x}",
			column("float"), column("decimal"), column("{from: .y}"), column("{type: int, requird: true}"), column("{type: int, required: maybe}"), column("{type: int, ordinal: -1}"),
			kafka("start: now"), kafka("sasl: gssapi"), kafka("topic: t"), source("kafka: {topics: t}"), source("files: inbox, format: xml"),
			"tables: {a: {}, b: {policies: [{source: a}]}}", "tables: {a: {}, b: {policies: [{source: a, query: {id: 1}}]}}",
		},
	} {
		for _, text := range texts {
			_, loadErr := Parse("c.yaml", []byte(text), nil)
			if err := validate([]byte(text)); (err == nil) != valid || (loadErr == nil) != valid {
				t.Errorf("%s\nschema: %v\nloading: %v", text, err, loadErr)
			}
		}
	}
}
