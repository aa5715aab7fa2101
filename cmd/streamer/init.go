package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/app"
	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/output"
)

const connectionVariable = "EVENT_HUBS_CONNECTION"

// initiation is one call of init.
type initiation struct {
	*cli
	starter authoring.Starter
	sample  app.Sample
	// variables has the secrets that flags gave, under the names that the config has for them.
	variables map[string]string
}

func (c *cli) initCommand() *cobra.Command {
	in := &initiation{cli: c, variables: map[string]string{}}
	command := &cobra.Command{
		Use:   "init",
		Short: "Sample a topic, and write a config for it",
		Long: "Reads a topic's newest messages, and writes a config with a typed table for them and a JSON Schema for editors.\n" +
			"It acknowledges nothing and overwrites nothing. Secrets stay in the environment, which the config refers to.",
		Example: "  streamer init --brokers localhost:9092 --topic shop\n" +
			"  KAFKA_PASSWORD=... streamer init --brokers kafka:9093 --topic shop --tls --sasl scram-sha-512 --username me\n" +
			"  " + connectionVariable + "='Endpoint=sb://...' streamer init --hub audit",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return in.run(command.Context()) },
	}
	s, flags := &in.starter, command.Flags()
	flags.SortFlags = false
	flags.StringSliceVar(&s.Brokers, "brokers", nil, "Kafka's brokers, as `HOST:PORT,...`")
	flags.StringVar(&s.Topic, "topic", "", "the topic's `NAME`")
	flags.BoolVar(&s.TLS, "tls", false, "encrypt")
	flags.StringVar(&s.CA, "ca", "", "encrypt, trusting the authorities in this PEM `FILE`")
	flags.StringVar(&s.SASL, "sasl", "", "`MECHANISM`: plain, scram-sha-256, scram-sha-512, oauthbearer (with $KAFKA_TOKEN) or aws-msk-iam")
	flags.StringVar(&s.Username, "username", "", "the `NAME` for SASL; the password is $KAFKA_PASSWORD")
	flags.StringVar(&s.ConnectionString, "connection-string", "", "an Event Hubs connection `STRING` (default $"+connectionVariable+")")
	flags.StringVar(&s.Namespace, "namespace", "", "an Event Hubs namespace's `NAME`, to use this machine's Entra identity")
	flags.StringVar(&s.Topic, "hub", "", "the event hub's `NAME` (default the connection string's)")
	flags.StringVar(&s.Registry, "registry", "", "a schema registry's `URL`")
	flags.StringVar(&s.RegistryUsername, "registry-username", "", "the `NAME` for the registry; the password is $REGISTRY_PASSWORD")
	flags.StringVar(&s.Name, "table", "", "the table's `NAME` (default the topic's)")
	flags.StringVar(&s.Lake, "lake", "", "the lake's folder or `ADDRESS` (default lake, beside the config)")
	sizeFlags(command, &in.sample)
	readingFlags(command, &s.Reading)
	flags.Lookup("sample").Usage = fmt.Sprintf("read at most `N` messages (default %d)", app.DefaultSample)
	flags.Lookup("format").Usage = "the messages' `FORMAT`, such as json, csv, text, raw, avro or protobuf (default as they look)"
	flags.Lookup("header").Usage, flags.Lookup("no-header").Hidden = "each message of CSV starts with a header", true
	flags.Lookup("separator").Usage, flags.Lookup("schema").Usage = "CSV's `CHARACTER`", "the messages' .avsc or .proto `FILE`"
	command.MarkFlagsMutuallyExclusive("brokers", "connection-string", "namespace")
	command.MarkFlagsMutuallyExclusive("topic", "hub")
	return command
}

func (in *initiation) run(ctx context.Context) error {
	if _, err := os.Lstat(in.configPath); err == nil {
		return in.exists()
	}
	a, err := in.load(noConfig, zap.WarnLevel)
	if err != nil {
		return err
	}
	s := &in.starter
	if err := in.settle(); err != nil {
		return err
	}
	name := s.Name
	s.Name = cmp.Or(name, "events") // a connection string may name the topic
	if a.Config, _, err = in.parse(); err != nil {
		return err
	}
	source, held := a.Config.Sources[0], new(authoring.Held)
	if err := a.ReadSample(ctx, in.sample, nil, source, held); err != nil {
		return err
	}
	profile, err := s.Fit(ctx, a.Config, a.Compile, held)
	if err != nil {
		return err
	}
	s.Name = cmp.Or(name, authoring.Identifier(source.Kafka.Topics[0], s.Name))
	_, text, err := in.parse()
	if err == nil {
		err = in.write(text)
	}
	if err == nil {
		in.report(profile)
	}
	return err
}

func (in *initiation) exists() error {
	return config.Errorf("%s exists, and init overwrites nothing; name a new file with -c, or get columns to add with `streamer infer`", in.configPath)
}

var variableReference = regexp.MustCompile(`^\$\{\w+\}$`)

// settle checks the flags, and takes secrets out of them.
func (in *initiation) settle() error {
	s := &in.starter
	if s.ConnectionString != "" && !variableReference.MatchString(s.ConnectionString) {
		in.variables[connectionVariable], s.ConnectionString = s.ConnectionString, ""
	}
	s.ConnectionString = cmp.Or(s.ConnectionString, "${"+connectionVariable+"}")
	isKafka := len(s.Brokers) > 0
	holdsSecret := func(text string) bool { return output.NewRedactor(nil).Clean(text) != text }
	switch {
	case !isKafka && s.Namespace+in.variables[connectionVariable]+os.ExpandEnv(s.ConnectionString) == "":
		return config.Errorf("say what to read: --brokers HOST:PORT --topic NAME; or for Event Hubs, set %s and give --hub NAME", connectionVariable)
	case isKafka && s.Topic == "":
		return config.Errorf("name the topic to read with --topic")
	case !isKafka && s.SASL+s.Username != "":
		return config.Errorf("--sasl and --username are for --brokers; Event Hubs needs neither")
	case s.Username != "" && s.SASL == "":
		return config.Errorf("--username needs --sasl plain, scram-sha-256 or scram-sha-512")
	case slices.ContainsFunc(append([]string{s.Lake, s.Registry, s.Namespace, s.Topic}, s.Brokers...), holdsSecret):
		return config.Errorf("an address holds a secret, which init will not write; put the address in a variable and give '${NAME}', or see --help for the flag that takes it")
	}
	for _, path := range []*string{&s.Lake, &s.CA, &s.Reading.Schema} {
		*path = in.fromConfig(*path)
	}
	s.Lake = cmp.Or(s.Lake, "./lake")
	return nil
}

// fromConfig respells a relative path to start at the config's folder.
func (in *initiation) fromConfig(path string) string {
	if path == "" || config.IsURL(path) || filepath.IsAbs(path) || strings.ContainsAny(path[:1], "$~") {
		return path
	}
	folder, _ := filepath.Abs(filepath.Dir(in.configPath))
	path, _ = filepath.Abs(path)
	relative, _ := filepath.Rel(folder, path)
	return filepath.ToSlash(cmp.Or(relative, path))
}

// parse loads the config as it stands. Its faults are those of the flags, since there is no file yet.
func (in *initiation) parse() (*config.Config, []byte, error) {
	text, err := in.starter.YAML()
	if err != nil {
		return nil, nil, err
	}
	parsed, err := config.Parse(in.configPath, text, in.variables)
	if fault, ok := errors.AsType[*config.Error](err); ok {
		message, _, _ := strings.Cut(fault.Message, ", or give a default") // which would be the secret
		return nil, nil, config.Errorf("%s", message)
	}
	in.stderr.Hide(parsed.Secrets()...)
	return parsed, text, nil
}

func (in *initiation) write(text []byte) error {
	folder := filepath.Dir(in.configPath)
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return err
	}
	if err := createFile(in.configPath, text); errors.Is(err, fs.ErrExist) {
		return in.exists()
	} else if err != nil {
		return err
	}
	if err := createFile(filepath.Join(folder, authoring.SchemaFile), config.JSONSchema()); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func createFile(path string, content []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path) // so that init can be run again
	}
	return err
}

func (in *initiation) report(profile *authoring.Profile) {
	s, command := &in.starter, "streamer"
	if in.configPath != "config.yaml" {
		command += " -c " + in.configPath
	}
	in.printLeftOut(profile)
	if profile.Records == 0 {
		fmt.Fprintf(in.stderr, "Wrote %s. The sample held no records, so table %s has one column that keeps everything; `%s infer` proposes columns once there are some.\n", in.configPath, s.Name, command)
	} else {
		fmt.Fprintf(in.stderr, "Wrote %s: table %s has %s, from %s.\n", in.configPath, s.Name, plural(int64(len(s.Columns)), "column"), plural(profile.Records, "record"))
	}
	if s.Reading.Format.Name == string(config.Text) {
		fmt.Fprintln(in.stderr, "Each line of text is kept whole. If it is CSV, remove the config and give --format csv.")
	}
	if given := in.variables[connectionVariable]; given != "" && given != os.Getenv(connectionVariable) {
		fmt.Fprintf(in.stderr, "The connection string is not in the file; put it in the environment variable %s.\n", connectionVariable)
	}
	fmt.Fprintf(in.stderr, "Next:\n  %s try           # see the rows, writing nothing\n  %[1]s run --drain   # write the topic as Parquet\n", command)
}
