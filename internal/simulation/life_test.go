package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"streamer/internal/config"
	"streamer/internal/journal"
	"streamer/internal/ops"
	"streamer/internal/peers"
	"streamer/internal/query"
	"streamer/internal/store"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/sink"
)

// lifeConfig takes the text of by_half's policy, and whether leaf's is enabled.
const lifeConfig = `
batching: {max_records: 7}
sources: {log: {files: unused, table: all}}
tables:
  all: {columns: {id: long, name: {type: string, from: '"person-\(.id)-"'}}, order_by: [id desc], keep_replaced: 1s}
  by_half:
    columns: {id: long, name: string, half: int}
    partition_by: [half]
    policies: [{source: all, query: '%s {id, name, half: (.id %% 2)}'}]
  leaf:
    columns: {id: long, name: string}
    partition_by: [name]
    policies: [{source: by_half, query: '{id, name}', enabled: %t}]
`

var lifeTables = []string{"all", "by_half", "leaf"}

// life is a world in which operators work beside writers, half of which run a config with a broken and a missing policy.
type life struct {
	*world
	// purged has the ids that were purged for good, and followed how often a reader of cursors got each id.
	purged   map[int64]bool
	followed map[int64]int
}

func (l *life) operate(what string, do func(context.Context, *ops.Operator) error) {
	l.untilDone(what, func(ctx context.Context, lake *sink.Lake) error {
		return do(ctx, &ops.Operator{Lake: lake, Plan: l.plan, Budget: sink.NewBudget(memory), Memory: memory, Workers: 2, Log: zap.NewNop(), Retrier: newRetrier()})
	})
}

func (l *life) anyChore(ctx context.Context, o *ops.Operator) (err error) {
	switch name := lifeTables[l.dice.below(len(lifeTables))]; l.dice.below(8) {
	case 0, 1:
		return o.Compact(ctx, name, true)
	case 2:
		return o.Compact(ctx, table.Failures, true)
	case 3:
		_, err = o.Backfill(ctx, "leaf")
	case 4:
		_, err = o.Replay(ctx, nil, 0)
	case 5:
		return o.Rebuild(ctx, lifeTables[1+l.dice.below(2)], false)
	case 6:
		return cmp.Or(o.Lake.Tidy(ctx, time.Now().Add(2*time.Hour)), o.Lake.EmptyTrash(ctx))
	default:
		return o.Lake.Prune(ctx, time.Duration(l.dice.below(int(time.Second))))
	}
	return err
}

func ids(ctx context.Context, lake *sink.Lake, q query.Query) (found []int64, err error) {
	err = q.Run(ctx, lake, func(row value.Value) error {
		found = append(found, row.Get("id").Number().Int)
		return nil
	})
	slices.Sort(found)
	return found, err
}

// purgeOne picks a committed record and purges it; then it erases it, or undoes that and derives again what others missed meanwhile.
func (l *life) purgeOne() {
	var stored []int64
	l.operate("a query", func(ctx context.Context, o *ops.Operator) (err error) {
		stored, err = ids(ctx, o.Lake, query.Query{Table: "all", At: -1})
		return err
	})
	if len(stored) == 0 {
		return
	}
	id, forGood := stored[l.dice.below(len(stored))], l.dice.below(3) > 0
	expr, _ := l.plan.Parse(config.JQ{Text: fmt.Sprint(".id == ", id)}, false)
	targets := []ops.PurgeTarget{{Table: "all", Expr: expr}}
	if l.purged[id] = forGood; forGood {
		targets = append(targets, ops.PurgeTarget{Table: "by_half", Expr: expr}, ops.PurgeTarget{Table: "leaf", Expr: expr},
			ops.PurgeTarget{Table: table.Failures, Contains: []string{fmt.Sprintf("person-%d-", id)}})
	}
	pending := func(o *ops.Operator) []ops.PurgeRecord {
		return slices.DeleteFunc(ops.Purges(o.Lake.Journal.State()), func(r ops.PurgeRecord) bool { return r.Stage == ops.PurgeErased })
	}
	l.operate("a purge", func(ctx context.Context, o *ops.Operator) (err error) {
		if len(pending(o)) == 0 {
			_, err = o.NewPurge(targets).Commit(ctx, 0)
		}
		return err
	})
	time.Sleep(time.Second) // a put that was given up on may yet land
	l.operate("the end of a purge", func(ctx context.Context, o *ops.Operator) (err error) {
		for _, record := range slices.Backward(pending(o)) {
			if forGood {
				err = cmp.Or(err, o.Erase(ctx, record.ID))
			} else {
				err = cmp.Or(err, o.Undo(ctx, record.ID))
			}
		}
		if err != nil || forGood {
			return err
		}
		return o.Rebuild(ctx, "by_half", false)
	})
}

func (l *life) follow(after *int64) {
	l.operate("a follower", func(ctx context.Context, o *ops.Operator) error {
		state, err := o.Lake.Journal.Refresh(ctx)
		if err != nil {
			return err
		}
		found, err := ids(ctx, o.Lake, query.Query{Table: "all", After: *after, At: state.Cursor})
		if err == nil {
			for *after = state.Cursor; len(found) > 0; found = found[1:] {
				l.followed[found[0]]++
			}
		}
		return err
	})
}

func (l *life) run() {
	var cursor int64
	repeat := func(times int, step func()) {
		l.background.Go(func() {
			for range times {
				time.Sleep(l.dice.duration(400 * time.Millisecond))
				step()
			}
		})
	}
	repeat(1, l.runWriter)
	repeat(1, l.runWriter)
	repeat(4, func() { l.operate("a chore", l.anyChore) })
	repeat(4, func() { l.operate("a chore", l.anyChore) })
	repeat(2, l.purgeOne)
	repeat(6, func() { l.follow(&cursor) })
	l.background.Wait()
	l.follow(&cursor)
	l.operate("catching up", func(ctx context.Context, o *ops.Operator) error {
		_, replayErr := o.Replay(ctx, nil, 0)
		_, ownErr := o.Backfill(ctx, "by_half")
		_, leafErr := o.Backfill(ctx, "leaf")
		_, sweepErr := o.Lake.Sweep(ctx, time.Now())
		return errors.Join(replayErr, ownErr, leafErr, sweepErr, o.Lake.Tidy(ctx, time.Now().Add(time.Minute)), o.Lake.Prune(ctx, time.Hour))
	})
	l.background.Wait()
}

// check compares the lake with the model: every id once in every table, but for the purged ones, which are in no file.
func (l *life) check(s store.Store) error {
	ctx := context.Background()
	lake, err := sink.Open(ctx, s, zap.NewNop())
	if err != nil {
		return err
	}
	var want []int64
	for id := range int64(partitions * recordsEach) {
		if _, wasPurged := l.purged[id]; l.followed[id] > 1 || l.followed[id] == 0 && !wasPurged {
			return fmt.Errorf("a reader of cursors got id %d %d times", id, l.followed[id])
		} else if !l.purged[id] {
			want = append(want, id)
		} else if file := l.fileWith(fmt.Sprintf("person-%d-", id)); file != "" {
			return fmt.Errorf("%s still has id %d", file, id)
		}
	}
	for _, name := range lifeTables {
		byJournal, queryErr := ids(ctx, lake, query.Query{Table: name, At: -1})
		if inFolder, err := idsInFolder(s, name); cmp.Or(err, queryErr) != nil || !slices.Equal(byJournal, want) || !slices.Equal(inFolder, want) {
			return errors.Join(fmt.Errorf("table %s holds %v, and its folder %v; purged: %v", name, byJournal, inFolder, l.purged), err, queryErr)
		}
	}
	verification := ops.Verification{Lake: lake}
	if err := verification.Run(ctx); err != nil || len(verification.Findings) > 0 || lake.Journal.State().Tables[table.Failures].Rows > 0 {
		return errors.Join(fmt.Errorf("verify found %v, beside %d failures", verification.Findings, lake.Journal.State().Tables[table.Failures].Rows), err)
	}
	return nil
}

// fileWith returns a file or folder that has some text in its name, its bytes or its pages.
func (l *life) fileWith(text string) string {
	for name, node := range l.disk.names {
		if strings.Contains(name, text) || node != nil && peers.Holds(node.data, text) {
			return name
		}
	}
	return ""
}

func TestTablesOverTheirLife(t *testing.T) {
	plan := compile(t, fmt.Sprintf(lifeConfig, "", true))
	olderPlan := compile(t, fmt.Sprintf(lifeConfig, `if .id % 5 == 0 then error("no") end |`, false))
	count := uint64(*schedules / 10)
	if testing.Short() {
		count = 20
	}
	for seed := *firstSeed; seed < *firstSeed+count && !t.Failed(); seed++ {
		synctest.Test(t, func(t *testing.T) {
			l := &life{world: newWorld(seed, plan, 20), purged: map[int64]bool{}, followed: map[int64]int{}}
			l.olderPlan, l.rarity = olderPlan, 6*l.rarity
			l.invariant = func(s store.Store, _ [partitions]int) error {
				_, err := journal.Open(context.Background(), s)
				return err
			}
			l.run()
			l.cutPower()
			if err := errors.Join(append(l.violations, l.check(store.NewDisk(l.disk)))...); err != nil {
				t.Errorf("-seed %d: %v", seed, err)
			}
		})
	}
}
