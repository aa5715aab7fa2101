package ops

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"streamer/consumer"
	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/journal"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/policies/jq"
	"streamer/sink"
)

// failedPolicy returns the policy that a row of _failures is to be run through alone, if it is such a row.
func failedPolicy(rows *table.Rows, row int) (policy journal.Policy, alone bool) {
	text := func(name string) string { return rows.Column(name).Bytes(row) }
	if transactional := rows.Column("transactional"); transactional.Present[row] == 0 || transactional.Ints[row] == 1 {
		return policy, false
	}
	if policy = (journal.Policy{Table: text("target"), Source: text("input_table")}); policy.String() != text("policy") {
		policy.Name = text("policy")
	}
	return policy, true
}

// Replayed is what became of the failures that were chosen.
type Replayed struct {
	// Sent counts those that were run again. Obsolete ones had been made good by a rebuild, and were only removed.
	Sent, Obsolete int64
	// Left counts, by reason, those that cannot be run and stay as they are.
	Left map[string]int64
}

// replay is one run over the failures at some cursors.
type replay struct {
	*Operator
	span  journal.Span
	state *journal.State

	mu sync.Mutex
	// left has, by extent, the reasons why chosen rows were passed over.
	left map[string]map[string]int64
}

// route is how a failure is run again: through its policy alone if source is empty, or as a message of a source.
type route struct{ source, records string }

// Replay sends the failures after a cursor that filter chooses through the plan. filter may be nil.
// Each leaves _failures in the commit that adds its rows, or its new failure.
func (o *Operator) Replay(ctx context.Context, filter *jq.Expr, after int64) (result Replayed, err error) {
	r := &replay{Operator: o, span: journal.Span{First: after + 1, Last: o.Lake.Journal.State().Cursor}, left: map[string]map[string]int64{}}
	o.begin(table.Failures, o.Lake.Journal.State().Tables[table.Failures].Rows)
	s := o.newSieve(table.Failures, func() matcher { return r.matcher(filter) })
	for more := true; more && err == nil; {
		err = o.untilCommitted(ctx, func(state *journal.State) error {
			found, err := s.findLive(ctx, state, r.span)
			if more = len(found) > 0; err != nil || !more {
				return err
			}
			r.state, found = state, r.firstBatch(found)
			o.Plan.Adopt(state)
			var sent, obsolete int64
			err = o.change(ctx, "replay", state, func(draft *sink.Draft) (err error) {
				if sent, obsolete, err = r.send(ctx, draft, found); err != nil {
					return err
				}
				return s.takeOut(ctx, draft, found, journal.Rewritten)
			}, nil)
			if err == nil {
				result.Sent, result.Obsolete = result.Sent+sent, result.Obsolete+obsolete
			}
			return err
		})
	}
	result.Left = map[string]int64{}
	t := o.Lake.Journal.State().Tables[table.Failures]
	for e, listErr := range t.Each(ctx, o.Lake.Store, t.All()) {
		if listErr != nil {
			return result, cmp.Or(err, listErr)
		}
		for reason, count := range r.left[e.ID] {
			result.Left[reason] += count
		}
	}
	return result, err
}

func (r *replay) firstBatch(found []*match) []*match {
	const compression, mostExtents = 4, 1000
	size := int64(0)
	for i, m := range found {
		if size += m.Bytes * compression; size >= int64(r.Plan.Config().Batching.MaxSize) || i == mostExtents {
			return found[:i+1]
		}
	}
	return found
}

func (r *replay) matcher(filter *jq.Expr) matcher {
	chooses := matcher{matches: func(sink.Part, int) (bool, error) { return true, nil }}
	if filter != nil {
		chooses = r.predicate(filter)
	}
	return matcher{whole: true, may: chooses.may, matches: func(p sink.Part, row int) (bool, error) {
		if cursor := p.Cursor(row); cursor < r.span.First || cursor > r.span.Last {
			return false, nil
		} else if chosen, err := chooses.matches(p, row); !chosen {
			return false, err
		}
		reason := r.obstacle(p.Rows, row)
		if reason != "" {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.left[p.Extent.ID] == nil {
				r.left[p.Extent.ID] = map[string]int64{}
			}
			r.left[p.Extent.ID][reason]++
		}
		return reason == "", nil
	}}
}

// obstacle says why a failure cannot be run again, if it cannot.
func (r *replay) obstacle(rows *table.Rows, row int) string {
	settings, into := r.Plan.Config(), rows.Column("input_table").Bytes(row)
	switch policy, alone := failedPolicy(rows, row); {
	case rows.Column("payload").Present[row] == 0:
		return "no payload was kept"
	case alone && r.Plan.Policy(policy) == nil:
		return "policy " + policy.String() + " is disabled, or no longer in the config"
	case !alone && settings.Source(rows.Column("source").Bytes(row)) == nil && settings.Table(into) == nil:
		return "neither source " + rows.Column("source").Bytes(row) + " nor its table is in the config"
	default:
		return ""
	}
}

func retryOf(rows *table.Rows, row int) (retry format.Retry) {
	_ = json.Unmarshal([]byte(rows.Column("retry").Bytes(row)), &retry) // null is none
	return retry
}

// send stages the rows that the failures give now, in one pass for each route.
func (r *replay) send(ctx context.Context, draft *sink.Draft, found []*match) (sent, obsolete int64, _ error) {
	draft.Reads = append(r.Plan.Config().TableNames(), table.Failures)
	routes := []route{{}}
	for i := 0; i < len(routes); i++ {
		p, err := r.pipeline(r.sourceFor(routes[i]))
		if err != nil {
			return 0, 0, err
		}
		err = p.Stage(ctx, draft, func(ctx context.Context, to consumer.Receiver) (err error) {
			for at := 0; at < len(found) && err == nil; at++ {
				err = found[at].each(ctx, r.Lake, r.Plan.Columns(table.Failures), func(p sink.Part, matching, _ []int32) error {
					byRoute, outdated := r.sort(p, matching)
					for way := range byRoute {
						if !slices.Contains(routes, way) {
							routes = append(routes, route{strings.Clone(way.source), way.records})
						}
					}
					if sent += int64(len(byRoute[routes[i]])); i > 0 {
						return r.sendMessages(to, p.Rows, byRoute[routes[i]])
					}
					obsolete += outdated
					return sendAlone(to, p.Rows, byRoute[route{}])
				})
			}
			return err
		})
		if err != nil {
			return 0, 0, err
		}
	}
	return sent, obsolete, nil
}

func (r *replay) sort(p sink.Part, rows []int32) (byRoute map[route][]int32, obsolete int64) {
	byRoute = map[route][]int32{}
	for _, row := range rows {
		var way route
		if policy, alone := failedPolicy(p.Rows, int(row)); !alone {
			if way.source = p.Rows.Column("source").Bytes(int(row)); strings.Contains(p.Rows.Column("retry").Bytes(int(row)), `"records"`) {
				way.records = retryOf(p.Rows, int(row)).Records
			}
		} else if p.Cursor(int(row)) < r.state.Lineage[policy.Table].Reset {
			obsolete++
			continue
		}
		byRoute[way] = append(byRoute[way], row)
	}
	return byRoute, obsolete
}

// sourceFor returns the config's source for a route, or one that can feed any table.
func (r *replay) sourceFor(way route) *config.Source {
	if source := r.Plan.Config().Source(way.source); source != nil {
		return source
	}
	return &config.Source{Name: cmp.Or(way.source, "_replay"), Table: config.Choice{Allow: r.Plan.Config().TableNames()}, Records: config.JQ{Text: way.records}}
}

func sendAlone(to consumer.Receiver, failures *table.Rows, rows []int32) error {
	var policies []journal.Policy
	byPolicy := map[journal.Policy][]int32{}
	for _, row := range rows {
		policy, _ := failedPolicy(failures, int(row))
		if byPolicy[policy] = append(byPolicy[policy], row); len(byPolicy[policy]) == 1 {
			policies = append(policies, policy)
		}
	}
	for _, policy := range policies {
		own := journal.Policy{Table: strings.Clone(policy.Table), Source: strings.Clone(policy.Source), Name: strings.Clone(policy.Name)}
		chunk := consumer.Chunk{Rows: table.NewRows(failures.Schema), Policy: own}
		chunk.Rows.AppendPicked(failures, byPolicy[policy])
		if err := to.Add(chunk); err != nil {
			return err
		}
	}
	return nil
}

func (r *replay) sendMessages(to consumer.Receiver, failures *table.Rows, rows []int32) error {
	var chunk consumer.Chunk
	var layout format.Layout
	scanner := &value.Scanner{Arena: new(value.Arena)}
	for i, row := range rows {
		text := func(name string) string { return failures.Column(name).Bytes(int(row)) }
		payload, source := append([]byte{}, text("payload")...), r.Plan.Config().Source(text("source"))
		if i == 0 || !failures.Column("retry").Same(int(rows[i-1]), int(row)) || !failures.Column("format").Same(int(rows[i-1]), int(row)) {
			layout = retryOf(failures, int(row)).Layout(config.Format(strings.Clone(text("format"))), payload)
		}
		scanner.Arena.Reset()
		origin, message := format.Recall(layout, policies.StoredMeta(failures, int(row), scanner), text("origin"), payload)
		if source == nil {
			origin.Table = strings.Clone(text("input_table"))
		} else if source.Kafka != nil && !origin.Unwrapped() { // the mistake may have been its format
			origin.Format = ""
		}
		if origin != chunk.Origin && i > 0 {
			if err := to.Add(chunk); err != nil {
				return err
			}
			chunk.Messages = nil
		}
		chunk.Origin, chunk.Messages = origin, append(chunk.Messages, message)
	}
	return to.Add(chunk)
}
