package ops

import (
	"maps"
	"slices"
	"strings"

	"streamer/internal/journal"
	"streamer/internal/table"
)

// Uncovered describes the places where the rows of a purge over some tables may also be.
func (o *Operator) Uncovered(state *journal.State, covered []string) (places []string) {
	edges := o.edges(state)
	upstream := closure(covered, edges, func(p journal.Policy) (from, to string) { return p.Table, p.Source })
	downstream, related := closure(covered, edges, downward), closure(upstream, edges, downward)
	for _, name := range slices.Sorted(maps.Keys(state.Tables)) {
		switch t := state.Tables[name]; {
		case slices.Contains(covered, name), t.Dropped && len(t.Removals) == 0:
		case name == table.Failures:
			places = append(places, "_failures, whose payloads may hold the same records; add --contains TEXT")
		case name == table.JobRuns:
			places = append(places, "_job_runs, whose errors and parameters may quote values")
		case slices.Contains(upstream, name):
			places = append(places, "table "+name+", upstream; a rebuild would bring the rows back from it")
		case slices.Contains(downstream, name):
			places = append(places, "table "+name+", downstream")
		case slices.Contains(related, name):
			places = append(places, "table "+name+", which is fed from the same records")
		}
	}
	for _, job := range o.Plan.Config().Jobs {
		for _, step := range job.Steps {
			if to, _ := step.Writes(); step.Export != nil && slices.Contains(related, step.Export.From) {
				places = append(places, "what job "+job.Name+" exports of table "+step.Export.From)
			} else if step.Append != nil && slices.Contains(related, step.Append.From) && !slices.Contains(slices.Concat(related, covered), to) {
				places = append(places, "table "+to+" and its descendants, which job "+job.Name+" fills from "+step.Append.From+"; `streamer jobs run` makes their rows again")
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(state.Marks)) {
		if export, isExport := strings.CutPrefix(key, "export/"); isExport {
			if name, title, _ := strings.Cut(export, "/"); slices.Contains(related, name) {
				places = append(places, "the continuous export "+title+" of table "+name)
			}
		}
	}
	return append(places, "other exports and copies made by append, the topics and files that the rows came from, and backups or old versions of a bucket's objects")
}

// edges lists the policies of the config, enabled or not, and those that have left it.
func (o *Operator) edges(state *journal.State) (edges []journal.Policy) {
	for _, t := range o.Plan.Config().Tables {
		for _, policy := range t.Policies {
			edges = append(edges, journal.Policy{Table: t.Name, Source: policy.Source})
		}
	}
	for _, lineage := range state.Lineage {
		for _, reader := range lineage.Readers {
			edges = append(edges, reader.Policy)
		}
	}
	return edges
}

func downward(p journal.Policy) (from, to string) { return p.Source, p.Table }

// closure returns some tables and all that edges lead to from them.
func closure(names []string, edges []journal.Policy, direction func(journal.Policy) (from, to string)) []string {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	for i := 0; i < len(names); i++ {
		for _, edge := range edges {
			if from, to := direction(edge); from == names[i] && !slices.Contains(names, to) {
				names = append(names, to)
			}
		}
	}
	return names
}
