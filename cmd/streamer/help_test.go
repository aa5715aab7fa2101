package main

import (
	"io"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"streamer/internal/output"
	"streamer/internal/version"
)

func newRoot() *cobra.Command {
	return (&cli{stdout: io.Discard, stderr: output.NewRedactor(io.Discard)}).root()
}

// shellWords splits a line's first command, up to any comment, redirection or operator.
func shellWords(line string) (words []string) {
	for _, word := range regexp.MustCompile(`'[^']*'|"[^"]*"|\)|[^\s)]+`).FindAllString(line, -1) {
		switch {
		case strings.ContainsAny(word[:1], "#<>|&)\\"):
			return words
		case strings.HasPrefix(word, `"$`): // some value that the shell works out
			word = "0"
		case strings.ContainsAny(word[:1], `'"`):
			word = word[1 : len(word)-1]
		}
		words = append(words, word)
	}
	return words
}

// parseCommands requires the streamer commands in a script to have flags and arguments that are accepted.
// It returns their paths.
func parseCommands(t *testing.T, script string) (paths []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(`(?m)(?:^ *|[|(=] ?|sudo |=\S+ )(streamer .*)`).FindAllStringSubmatch(script, -1) {
		command, args, err := newRoot().Find(shellWords(match[1])[1:])
		if err == nil {
			command.InitDefaultHelpFlag()
			command.InitDefaultVersionFlag()
			err = command.ParseFlags(args)
		}
		if err == nil {
			err = command.ValidateArgs(command.Flags().Args())
		}
		if err != nil {
			t.Errorf("%s: %v", match[1], err)
		}
		paths = append(paths, command.CommandPath())
	}
	return paths
}

func TestEveryCommandHasAnExampleAndAGroup(t *testing.T) {
	t.Parallel()
	for commands := []*cobra.Command{newRoot()}; len(commands) > 0; commands = append(commands[1:], commands[0].Commands()...) {
		command := commands[0]
		if !slices.ContainsFunc(parseCommands(t, command.Example), func(path string) bool { return strings.HasPrefix(path, command.CommandPath()) }) {
			t.Errorf("%s has no example of itself", command.CommandPath())
		}
		if command.Parent() == command.Root() && command.GroupID == "" && command.Name() != "help" && command.Name() != "completion" {
			t.Errorf("%s is in no group", command.CommandPath())
		}
	}
}

func TestManualCommandsParse(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages() {
		for _, block := range codeBlocks(repository(t).text(page)) {
			if block.language == "sh" {
				parseCommands(t, block.text)
			}
		}
	}
}

func TestVersion(t *testing.T) {
	t.Parallel()
	newSite(t, "").fails(exitDone, "streamer "+version.String()+" ", "--version")
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	s := newSite(t, "sources: {shop: {kafka: {brokers: ['localhost:9092'], topics: [orders, carts]}, table: events}}\n"+
		"tables: {events: {columns: {id: long, kind: string}}, raw: {}}\njobs: {copy: {steps: [{append: {from: events, to: raw}}]}}")
	const tables, files, nothing = "events raw _failures :4", ":0", ":4"
	complete := func(typed, want string) {
		t.Helper()
		s.want(want, append([]string{cobra.ShellCompNoDescRequestCmd}, strings.Split(typed, " ")...)...)
	}
	for typed, want := range map[string]string{
		"query ": tables, "query e": "events :4", "query events ": nothing, "tables ": nothing,
		"ingest ": tables, "ingest events ": files, "ingest events a.json ": files, "try ": files,
		"purge ": tables, "purge events . ": tables, "purge events ": nothing, "restore events 1 ": nothing,
		"append e": "events :4", "append raw --from ": tables, "try --only ": tables, "try --table ": tables, "init --table ": nothing,
		"seek s": "shop :4", "try --source ": "shop :4", "seek shop --like ": "shop :4", "seek shop --topic ": "carts orders :4",
		"jobs run ": "copy :4", "jobs runs c": "copy :4",
		"seek shop --to ": "earliest latest :4", "try --from ": "earliest :4",
		"query events --by ": "id kind :4", "query events --by id,k": "id,kind :4", "query nothing --by ": nothing, "query events --limit ": nothing,
		"tables -o ": "table json csv :4", "run --log-level ": "debug info warn error :4", "run -c ": files,
		"export events --to ": files, "export events --into ": nothing, "export events --format ": "csv tsv json parquet :4",
		"export events --compress ": "gzip zstd :4", "export events --headers ": "all first none :4",
		"ingest --if-changed ": "continue restart :4", "ingest --separator ": nothing,
		"ingest --format ": "json csv tsv tsve psv scsv sohsv w3clogfile text raw avro protobuf parquet :4",
		"init --sasl ":     "plain scram-sha-256 scram-sha-512 oauthbearer aws-msk-iam :4",
	} {
		complete(typed, want)
	}
	s.configure("tables: [")
	complete("query ", nothing)
}

func TestProduce(t *testing.T) {
	t.Parallel()
	p := newTopic(t, startFake(t).ListenAddrs()[0], 1)
	p.want(`{"topic":"`+p.name+`","events":201}`, "produce", "--brokers", p.broker, "--topic", p.name, "--rate", "1005", "--count", "201")
	p.want(`{"topic":"new","events":1}`, "produce", "--brokers", p.broker, "--topic", "new", "--rate", "7", "--count", "1")
	p.drain()
	if rows, failures := p.count("events"), p.count("_failures"); rows != 201 || failures != 0 { // the broken one is so only for the shop's columns
		t.Errorf("%d rows and %d failures", rows, failures)
	}
	endless := p.start("produce", "--brokers", p.broker, "--topic", p.name)
	p.eventually("more events", func() bool { return !p.hasNoLag() })
	endless.stop()
	p.fails(exitUsage, "brokers", "produce")
	p.fails(exitUsage, "--rate from 1", "produce", "--brokers", p.broker, "--rate", "0")
}
