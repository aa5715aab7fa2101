package app

import (
	"context"
	"runtime"
	"slices"

	"streamer/batcher"
	"streamer/internal/config"
	"streamer/internal/ops"
	"streamer/internal/table"
	"streamer/policies"
	"streamer/sink"
)

func (a *App) commandRetrier() batcher.Retrier {
	return batcher.Retrier{Health: &batcher.Health{Log: a.Log}, Patience: commandPatience}
}

// Operator opens the lake for a command that changes it. It first makes those of the plan's tables and columns that define accepts.
func (a *App) Operator(ctx context.Context, plan *policies.Plan, command string, define func(table string) bool) (*ops.Operator, error) {
	const mostWorkers = 4
	o := &ops.Operator{Plan: plan, Memory: a.Config.Heap(), Workers: min(runtime.GOMAXPROCS(0), mostWorkers), Log: a.Log, Retrier: a.commandRetrier()}
	o.Budget = sink.NewBudget(o.Memory)
	o.Budget.Share(o.Workers)
	var err error
	o.Lake, err = a.openForWriting(ctx, slices.DeleteFunc(plan.Schemas(), func(s *table.Schema) bool { return !define(s.Name) }), command, o.Retrier)
	return o, err
}

// RequireTable refuses a name that the config has no table of.
func (a *App) RequireTable(name string) error {
	if a.Config.Table(name) == nil {
		return config.Errorf("the config has no table %q; %s", name, config.Suggest(name, a.Config.TableNames()))
	}
	return nil
}
