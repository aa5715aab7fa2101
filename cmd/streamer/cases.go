package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/authoring"
	"streamer/internal/config"
	"streamer/internal/output"
)

func (c *cli) testCommand() *cobra.Command {
	pattern := regexp.MustCompile("")
	command := &cobra.Command{
		Use:   "test [FILE...]",
		Short: "Run the config's tests",
		Long: "Runs each case's records through the config's tables and policies, and compares the rows. A folder stands for its\n" +
			"*.test.yaml; the default is the config's folder and tests/ in it. Exits 1 if a case fails. A file is a list of cases:\n\n" +
			"  - name: a server error is kept\n    records:\n      - {id: 1, status: 503}\n      - {id: x}\n" +
			"    expect:                  # all rows of these tables, in order; only these columns are compared\n      errors: [{id: 1}]\n" +
			"    failures:                # all of them; error is a part of the text\n      - {error: not a number}",
		Example: "  streamer test\n  streamer test tests/orders.test.yaml --run refund",
		RunE: func(command *cobra.Command, args []string) error {
			a, err := c.load(c.configPath, zap.WarnLevel)
			if err != nil {
				return err
			}
			cases, err := c.loadCases(args)
			if err != nil {
				return err
			}
			if cases = slices.DeleteFunc(cases, func(t *config.Case) bool { return !pattern.MatchString(t.Name) }); len(cases) == 0 {
				return config.Errorf("no case's name matches %s", pattern)
			}
			return c.runCases(command.Context(), &authoring.Tester{Config: a.Config, Compile: a.Compile}, cases)
		},
	}
	command.Flags().Func("run", "run only the cases whose names match this `REGEXP`", func(text string) (err error) {
		pattern, err = regexp.Compile(text)
		return err
	})
	return command
}

func (c *cli) loadCases(paths []string) (cases []*config.Case, err error) {
	if folder := filepath.Dir(c.configPath); len(paths) == 0 {
		if paths = slices.Concat(testFiles(folder), testFiles(filepath.Join(folder, "tests"))); len(paths) == 0 {
			return nil, config.Errorf("there is no *.test.yaml beside %s or in tests/; name a file, or see `streamer test --help` for how to write one", c.configPath)
		}
	}
	for _, path := range paths {
		files := []string{path}
		if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			if files = testFiles(path); len(files) == 0 {
				return nil, config.Errorf("there is no *.test.yaml in %s", path)
			}
		}
		for _, file := range files {
			loaded, loadErr := config.LoadCases(file)
			cases, err = append(cases, loaded...), errors.Join(err, loadErr)
		}
	}
	return cases, err
}

func testFiles(folder string) (files []string) {
	names, _ := fs.Glob(os.DirFS(folder), "[^.]*.test.y*ml") // the pattern is valid
	for _, name := range names {
		files = append(files, filepath.Join(folder, name))
	}
	return files
}

func (c *cli) runCases(ctx context.Context, tester *authoring.Tester, cases []*config.Case) error {
	var failed int64
	err := c.print(func(p output.Printer) error {
		for _, t := range cases {
			diff, err := tester.Run(ctx, t)
			if err == nil {
				err = c.printOutcome(p, t, diff)
			}
			if err != nil {
				return err
			} else if len(diff) > 0 {
				failed++
			}
		}
		return nil
	})
	switch total := plural(int64(len(cases)), "case"); {
	case err != nil:
		return err
	case failed > 0:
		return fmt.Errorf("%d of %s failed", failed, total)
	default:
		fmt.Fprintf(c.stderr, "%s passed.\n", total)
		return nil
	}
}

// printOutcome also shows a failure on stderr where results are rows, so that a build's log is readable.
func (c *cli) printOutcome(p output.Printer, t *config.Case, diff []string) error {
	var report io.Writer = c.stderr
	if c.outputFormat() == "table" {
		if report = c.stdout; len(diff) == 0 {
			printLines(report, "", "ok    "+t.Name)
		}
	}
	if len(diff) > 0 {
		printLines(report, "", fmt.Sprintf("FAIL  %s (%s:%d)", t.Name, t.File, t.Line))
		printLines(report, "      ", slices.Concat(describeInput(t), diff, []string{"(- expected, + got)", ""})...)
	}
	if c.outputFormat() == "table" {
		return nil
	}
	return p.Print(output.Row("case", t.Name, "passed", len(diff) == 0, "file", t.File, "line", int64(t.Line), "diff", strings.Join(diff, "\n")))
}

func describeInput(t *config.Case) []string {
	const most = 10
	lines := []string{"input:"}
	for _, m := range t.Messages[:min(len(t.Messages), most)] {
		if m.Value.Given {
			lines = append(lines, "  "+m.Value.Value.String())
		} else {
			lines = append(lines, "  ("+plural(int64(len(m.Base64)), "byte")+")")
		}
	}
	if len(t.Messages) > most {
		lines = append(lines, fmt.Sprintf("  and %d more", len(t.Messages)-most))
	}
	return lines
}
