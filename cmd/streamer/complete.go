package main

import (
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"streamer/internal/config"
	"streamer/internal/table"
)

// lister gives the names in a config that may follow a command's earlier arguments.
type lister func(c *config.Config, args []string) []string

// listers is by a flag, or by what help calls an argument or a flag's value. A command's name before it narrows it.
var listers = map[string]lister{
	"TABLE": listTables, "TARGET": listTables, "--table": listTables,
	"SOURCE": listSources, "--source": listSources,
	"query --by": listColumns, "seek --topic": listTopics,
	"run NAME": listJobs, "runs NAME": listJobs,
	"init --table": nil, "export --into": nil, // neither names a table of the config
}

// keywords is by flag, for values that a flag's help does not list after a colon.
var keywords = map[string][]string{
	"seek --to": {"earliest", "latest"}, "try --from": {"earliest"}, "infer --from": {"earliest"}, "init --from": {"earliest"},
}

func listTables(c *config.Config, _ []string) []string  { return append(c.TableNames(), table.Failures) }
func listJobs(c *config.Config, _ []string) []string    { return c.JobNames() }
func listSources(c *config.Config, _ []string) []string { return c.SourceNames() }

func listColumns(c *config.Config, args []string) []string {
	if len(args) == 0 || c.Table(args[0]) == nil {
		return nil
	}
	return c.Table(args[0]).ColumnNames()
}

func listTopics(c *config.Config, args []string) (topics []string) {
	for _, s := range c.Sources {
		if s.Kafka != nil && (len(args) == 0 || args[0] == s.Name) {
			topics = append(topics, s.Kafka.Topics...)
		}
	}
	return topics
}

// addCompletion derives the completion of a command, and of those under it, from their help.
func (c *cli) addCompletion(command *cobra.Command) {
	if command.ValidArgsFunction == nil {
		command.ValidArgsFunction = func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			name := argumentName(command.Use, len(args))
			return c.completer(name, findLister(command.Name()+" "+name, name))(command, args, typed)
		}
	}
	for _, flags := range []*pflag.FlagSet{command.Flags(), command.PersistentFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) {
			_ = command.RegisterFlagCompletionFunc(flag.Name, c.flagCompleter(command, flag)) // a command's own completion stays
		})
	}
	for _, child := range command.Commands() {
		c.addCompletion(child)
	}
}

var (
	flagInUse   = regexp.MustCompile(`--\S+ \S+`)
	placeholder = regexp.MustCompile(`[A-Z]+`)
	aside       = regexp.MustCompile(` \([^)]*\)`)
	choices     = regexp.MustCompile(`(?::|such as) ((?:[\w-]+, )*[\w-]+) or ([\w-]+)$`)
)

// argumentName returns what a usage line calls the argument at an index, or "" if there is none.
func argumentName(use string, index int) string {
	names := placeholder.FindAllString(flagInUse.ReplaceAllString(use, ""), -1)
	switch {
	case index < len(names):
		return names[index]
	case strings.HasSuffix(use, "]..."): // the group repeats
		return names[index%len(names)]
	case strings.Contains(use, "..."):
		return names[len(names)-1]
	default:
		return ""
	}
}

func (c *cli) flagCompleter(command *cobra.Command, flag *pflag.Flag) cobra.CompletionFunc {
	name, usage := pflag.UnquoteUsage(flag)
	qualified := command.Name() + " --" + flag.Name
	words := keywords[qualified]
	if listed := choices.FindStringSubmatch(aside.ReplaceAllString(usage, "")); listed != nil {
		words = append(strings.Split(listed[1], ", "), listed[2])
	}
	if words != nil {
		return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
	}
	return c.completer(name, findLister(qualified, "--"+flag.Name, name))
}

// findLister returns that of the first key that listers has.
func findLister(keys ...string) lister {
	for _, key := range keys {
		if list, found := listers[key]; found {
			return list
		}
	}
	return nil
}

// completer offers what list gives, or files for a value that may be a path. A config that does not load offers nothing.
func (c *cli) completer(valueName string, list lister) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, typed string) (names []cobra.Completion, _ cobra.ShellCompDirective) {
		if slices.Contains([]string{"FILE", "PLACE", "ADDRESS"}, valueName) {
			return nil, cobra.ShellCompDirectiveDefault
		} else if list == nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		if loaded, err := config.Load(c.configPath); err == nil {
			earlier := typed[:strings.LastIndex(typed, ",")+1] // in a list such as --by a,b
			for _, name := range list(loaded, args) {
				if strings.HasPrefix(earlier+name, typed) {
					names = append(names, earlier+name)
				}
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}
