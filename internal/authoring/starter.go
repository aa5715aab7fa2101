package authoring

import (
	"bytes"
	"context"
	_ "embed"
	"text/template"
	"unicode/utf8"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/policies"
)

// Starter is a first config. It has no place for a secret, only for the variables that hold them.
type Starter struct {
	// Name is that of the source and of its table.
	Name, Lake string
	Brokers    []string
	Topic      string
	// ConnectionString is a reference such as ${NAME}.
	ConnectionString, Namespace string
	TLS                         bool
	CA, SASL, Username          string
	Registry, RegistryUsername  string
	// Reading has the format, and what goes with it.
	Reading config.Source
	Columns []Column
}

// SchemaFile is the name under which a Starter expects the JSON Schema beside it.
const SchemaFile = "config.schema.json"

//go:embed starter.yaml.tmpl
var starterText string

var starterTemplate = template.Must(template.New("").Funcs(template.FuncMap{"scalar": scalar, "columns": ColumnsYAML}).Parse(starterText))

// YAML returns the config's text.
func (s *Starter) YAML() ([]byte, error) {
	example := Column{Name: "value", Type: "dynamic"}
	if len(s.Columns) > 0 {
		example.Name, example.Type = s.Columns[0].Name, s.Columns[0].Type
	}
	key := example.Name
	if !jqIdentifier.MatchString(key) {
		key = "value: " + keyPath(key)
		example.Name = "value"
	}
	var text bytes.Buffer
	err := starterTemplate.Execute(&text, struct {
		*Starter
		SchemaFile, Example, ExampleQuery string
	}{s, SchemaFile, scalar(example.Name) + ": " + scalar(example.Type), "{" + key + "} | select(." + example.Name + " != null)"})
	return text.Bytes(), err
}

// Held is a consumer.Receiver that keeps a sample, to read it in several ways. It belongs to one goroutine.
type Held struct {
	chunks []consumer.Chunk
	size   int
}

// Add implements consumer.Receiver. It passes over what would make the sample large.
func (h *Held) Add(chunk consumer.Chunk) error {
	const mostBytes = 64 << 20
	if h.size < mostBytes {
		h.chunks = append(h.chunks, chunk)
		for i := range chunk.Messages {
			h.size += chunk.Messages[i].Size()
		}
	}
	return nil
}

// Flush implements consumer.Receiver.
func (*Held) Flush() error { return nil }

// Replay feeds the sample to a receiver.
func (h *Held) Replay(_ *policies.Plan, _ *config.Source, to consumer.Receiver) error {
	for _, chunk := range h.chunks {
		if err := to.Add(chunk); err != nil {
			return err
		}
	}
	return nil
}

// count passes over tombstones and empty messages.
func (h *Held) count(which func([]byte) bool) (count int64) {
	for _, chunk := range h.chunks {
		for i := range chunk.Messages {
			if data := chunk.Messages[i].Value; len(data) > 0 && which(data) {
				count++
			}
		}
	}
	return count
}

func (h *Held) isMost(count int64) bool { return 2*count > h.count(func([]byte) bool { return true }) }

// Fit sets the columns from a sample of the source of c, which is the Starter's config so far. Where
// nothing says how to read the messages, it also finds their format and opens Azure's envelope.
func (s *Starter) Fit(ctx context.Context, c *config.Config, compile Compiler, sample *Held) (*Profile, error) {
	source := c.Sources[0]
	inference := Inference{Config: c, Compile: compile, Source: source, Read: sample.Replay}
	profile, err := inference.Run(ctx)
	if err != nil {
		return nil, err
	}
	switch {
	case source.Records.Text != "":
	case profile.IsEnvelope():
		source.Records.Text = ".records[]"
	case sample.isMost(profile.Failures) && source.Format.Name == "" && source.Schema == "" && source.Registry == nil:
		if source.Format.Name, err = sample.otherFormat(); err != nil {
			return nil, err
		}
	}
	if source.Records.Text != s.Reading.Records.Text || source.Format.Name != s.Reading.Format.Name {
		s.Reading.Records.Text, s.Reading.Format.Name = source.Records.Text, source.Format.Name
		if profile, err = inference.Run(ctx); err != nil {
			return nil, err
		}
	}
	if sample.isMost(profile.Failures) {
		return nil, config.Errorf("most of the messages cannot be read; check --format and what goes with it. The first is %s", profile.FirstFailure)
	}
	s.Columns = profile.Columns()
	return profile, nil
}

// otherFormat names the format of messages that are not JSON.
func (h *Held) otherFormat() (string, error) {
	startsWith := func(magic string) func([]byte) bool {
		return func(data []byte) bool { return bytes.HasPrefix(data, []byte(magic)) }
	}
	switch {
	case h.isMost(h.count(startsWith("Obj\x01"))):
		return string(config.Avro), nil
	case h.isMost(h.count(startsWith("\x00"))):
		return "", config.Errorf("the messages start as those of a schema registry do; give --registry URL, or --format raw to keep their bytes")
	case h.isMost(h.count(utf8.Valid)):
		return string(config.Text), nil
	default:
		return "", config.Errorf("the messages are neither JSON nor UTF-8 text; give --schema FILE, --registry URL or --encoding SET, or --format raw to keep their bytes")
	}
}
