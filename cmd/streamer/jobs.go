package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/jobs"
	"streamer/internal/output"
	"streamer/internal/value"
	"streamer/sink"
)

func (c *cli) jobsCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "jobs",
		Short:   "List the jobs, with their triggers and next times",
		Example: "  streamer jobs\n  streamer jobs run hourly_sales --window 2027-01-01T05:00:00Z\n  streamer jobs runs hourly_sales",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return c.withJobs(command.Context(), func(settings *config.Config, lake *sink.Lake, p output.Printer) (err error) {
				for _, s := range jobs.List(settings, lake.Journal.State()) {
					next := value.Null
					if !s.Next.IsZero() {
						next = value.String(timeText(s.Next))
					}
					err = cmp.Or(err, p.Print(output.Row("job", s.Job, "enabled", s.Enabled, "trigger", s.Trigger, "next", next,
						"pending", int64(s.Pending), "failed_windows", int64(s.Failed), "too_late_rows", s.TooLate, "description", s.Description)))
				}
				return err
			})
		},
	}
	command.AddCommand(c.jobsRunCommand(), c.jobsRunsCommand())
	return command
}

// withJobs opens a lake that need not exist yet.
func (c *cli) withJobs(ctx context.Context, show func(*config.Config, *sink.Lake, output.Printer) error) error {
	a, err := c.load(c.configPath, zap.WarnLevel)
	if err != nil {
		return err
	}
	lake, err := a.OpenLake(ctx)
	if err != nil {
		return err
	} else if len(a.Config.Jobs) == 0 {
		c.say("The config has no jobs.")
	}
	return c.print(func(p output.Printer) error { return show(a.Config, lake, p) })
}

func (c *cli) describeRun(r jobs.Record) value.Value {
	if c.outputFormat() != "table" {
		return r.Value()
	}
	started, subject := "", r.File
	if !r.Started.IsZero() {
		started = timeText(r.Started)
	}
	if !r.WindowStart.IsZero() && r.Trigger != "schedule" {
		subject = timeText(r.WindowStart)
	}
	problem := strings.ReplaceAll(r.Error, "\n", ". ")
	if len(r.UnknownKeys) > 0 {
		problem = "no column took " + strings.Join(r.UnknownKeys, ", ")
	}
	return output.Row("job", r.Job, "started", started, "for", cmp.Or(subject, r.Trigger), "status", r.Status,
		"took", time.Duration(r.Seconds*float64(time.Second)).Round(time.Millisecond), "rows", r.Rows+r.Exported, "problem", problem)
}

func (c *cli) jobsRunsCommand() *cobra.Command {
	var limit int
	var status string
	command := &cobra.Command{
		Use:     "runs [NAME]",
		Short:   "Print the history of runs, with status, duration, rows and error",
		Long:    "Prints each attempt, oldest first, then the runs that are under way or queued. On a terminal it shows the last 20. They are also the table _job_runs.",
		Example: "  streamer jobs runs\n  streamer jobs runs hourly_sales --status failed -o json",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			statuses := []string{jobs.Succeeded, jobs.Failed, jobs.Skipped, jobs.Running, jobs.Queued}
			if status != "" && !slices.Contains(statuses, status) {
				return config.Errorf("unknown status %q; %s", status, config.Suggest(status, statuses))
			} else if terminalWidth(c.stdout) > 0 && !command.Flags().Changed("limit") && status == "" {
				limit = 20
			}
			return c.withJobs(command.Context(), func(settings *config.Config, lake *sink.Lake, p output.Printer) error {
				name := strings.Join(args, "")
				records, err := jobs.History(command.Context(), lake, settings, name, max(limit, 0))
				if err == nil && len(records) == 0 && name != "" && settings.Job(name) == nil {
					return config.Errorf("the config has no job %q; %s", name, config.Suggest(name, settings.JobNames()))
				}
				for _, r := range records {
					if status == "" || r.Status == status {
						err = cmp.Or(err, p.Print(c.describeRun(r)))
					}
				}
				return err
			})
		},
	}
	command.Flags().IntVar(&limit, "limit", 0, "look at only the last `N` attempts")
	command.Flags().StringVar(&status, "status", "", "print only those with this `STATUS`, such as failed")
	return command
}

func (c *cli) jobsRunCommand() *cobra.Command {
	request, due := jobs.Request{Params: map[string]string{}}, false
	command := &cobra.Command{
		Use:   "run [NAME]",
		Short: "Run a job now, or whatever is owed",
		Long: "Runs a job in this process, beside any daemons, and prints the run. With --due it runs all that the triggers are owed, and exits.\n" +
			"Exits 1 if a run fails.",
		Example: "  streamer jobs run report --param day=2027-01-01\n  streamer jobs run hourly_sales --window 2027-01-01T05:00:00Z\n  streamer run --drain && streamer jobs run --due",
		Args: func(command *cobra.Command, args []string) error {
			if !due && len(args) == 0 {
				return errors.New("name a job, or give --due")
			}
			return cobra.MaximumNArgs(1)(command, args)
		},
		RunE: func(command *cobra.Command, args []string) error {
			a, err := c.load(c.configPath, zap.DPanicLevel) // the runs are printed instead
			if err != nil {
				return err
			}
			if request.Job = strings.Join(args, ""); request.Job != "" && a.Config.Job(request.Job) == nil {
				return config.Errorf("the config has no job %q; %s", request.Job, config.Suggest(request.Job, a.Config.JobNames()))
			}
			s, err := a.OpenScheduler(command.Context())
			if err != nil {
				return err
			} else if due {
				return c.runDue(command.Context(), s, args)
			}
			record, err := s.RunNow(command.Context(), request)
			if err != nil {
				return err
			}
			return errors.Join(c.print(func(p output.Printer) error { return p.Print(c.describeRun(record)) }), failureOf(record))
		},
	}
	flags := command.Flags()
	flags.Func("param", "give $params a `NAME=VALUE`; may be repeated", func(text string) error {
		name, given, ok := strings.Cut(text, "=")
		if request.Params[name] = given; !ok || name == "" {
			return errors.New("write NAME=VALUE")
		}
		return nil
	})
	timeFlag(command, &request.Window, "window", "run the window that starts at this `TIME`, replacing its output")
	flags.StringVar(&request.File, "file", "", "run a storage trigger's job for this `FILE` within its folder")
	flags.BoolVar(&request.Force, "force", false, "go on even if input has expired, or records fail")
	flags.BoolVar(&due, "due", false, "run whatever is owed, of all jobs or of the named one")
	for _, other := range []string{"param", "window", "file", "force"} {
		command.MarkFlagsMutuallyExclusive("due", other)
	}
	return command
}

func failureOf(r jobs.Record) error {
	if r.Status == jobs.Failed {
		return fmt.Errorf("job %s failed: %s", r.Job, r.Error)
	}
	return nil
}

func (c *cli) runDue(ctx context.Context, s *jobs.Scheduler, names []string) error {
	settings := s.Plan().Config()
	if len(names) == 0 {
		names = settings.JobNames()
	}
	before := jobs.List(settings, s.Lake.Journal.State())
	var mu sync.Mutex
	var runs, failures int64
	var firstFailure, printErr error
	var waiting map[string]string
	err := c.print(func(p output.Printer) (err error) {
		s.Observe = func(r jobs.Record) {
			mu.Lock()
			defer mu.Unlock()
			if runs, printErr = runs+1, cmp.Or(printErr, p.Print(c.describeRun(r))); r.Status == jobs.Failed {
				failures, firstFailure = failures+1, cmp.Or(firstFailure, failureOf(r))
			}
		}
		waiting, err = s.RunDue(ctx, names)
		return cmp.Or(err, printErr)
	})
	for i, job := range jobs.List(settings, s.Lake.Journal.State()) {
		if late := job.TooLate - before[i].TooLate; late > 0 {
			c.say("Job %s: %s came later than `late` allows; `streamer jobs run %[1]s --window START` takes a window's in.", job.Job, count(late, "row"))
		}
		if waiting[job.Job] != "" {
			c.say("Job %s is waiting for %s.", job.Job, waiting[job.Job])
		}
	}
	if runs == 0 && err == nil && len(waiting) == 0 {
		c.say("Nothing is owed.")
	} else if failures > 1 {
		firstFailure = fmt.Errorf("%w\n%d runs failed in all; see `streamer jobs runs --status failed`", firstFailure, failures)
	}
	return errors.Join(err, firstFailure)
}
