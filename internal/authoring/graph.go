package authoring

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"

	"streamer/internal/config"
)

// Graph draws the tables as trees under what feeds them. A table's readers are drawn only the first time.
func Graph(c *config.Config) []string {
	g := &graph{config: c, drawn: map[string]bool{}}
	for _, s := range c.Sources {
		var edges []edge
		for _, name := range s.Table.Names() {
			edges = append(edges, edge{to: c.Table(name)})
		}
		g.lines = append(g.lines, "source "+s.Name+" ("+describeSource(s)+")")
		g.branches(edges, "")
	}
	var unfed []edge
	for _, t := range c.Tables {
		if !g.drawn[t.Name] && len(t.Policies) == 0 {
			unfed = append(unfed, edge{to: t})
		}
	}
	if len(unfed) > 0 {
		g.lines = append(g.lines, "ingest")
		g.branches(unfed, "")
	}
	return g.lines
}

func describeSource(s *config.Source) string {
	switch {
	case s.Files != nil:
		return "files"
	case s.EventHubs != nil:
		return "hub " + s.Kafka.Topics[0]
	default:
		return english.PluralWord(len(s.Kafka.Topics), "topic", "") + " " + cmp.Or(s.Kafka.TopicPattern, strings.Join(s.Kafka.Topics, ", "))
	}
}

type graph struct {
	config *config.Config
	drawn  map[string]bool
	lines  []string
}

type edge struct {
	to *config.Table
	// policy is nil from a source.
	policy *config.Policy
}

func (g *graph) branches(edges []edge, indent string) {
	for i, e := range edges {
		fork, below := "├─ ", "│  "
		if i == len(edges)-1 {
			fork, below = "└─ ", "   "
		}
		again := g.drawn[e.to.Name]
		g.lines = append(g.lines, indent+fork+e.to.Name+" ("+strings.Join(e.notes(again), ", ")+")")
		if g.drawn[e.to.Name] = true; !again {
			g.branches(g.readers(e.to), indent+below)
		}
	}
}

func (g *graph) readers(of *config.Table) (edges []edge) {
	for _, t := range g.config.Tables {
		for _, p := range t.Policies {
			if p.Source == of.Name {
				edges = append(edges, edge{t, p})
			}
		}
	}
	return edges
}

func (e edge) notes(again bool) []string {
	when := func(holds bool, note string) string {
		if holds {
			return note
		}
		return ""
	}
	t := e.to
	notes := []string{
		cmp.Or(when(t.Raw(), "raw"), english.Plural(len(t.Columns), "column", "")), when(t.Evolve, "evolves"), when(!t.Stored(), "not stored"),
		when(len(t.PartitionBy) > 0, "by "+strings.Join(t.PartitionBy, "/")),
	}
	if again {
		notes = []string{"as above"}
	}
	if p := e.policy; p != nil {
		notes = append(notes, when(p.Name != "", "policy "+p.Name), when(p.Transactional, "transactional"), when(p.Backfill, "backfill"), when(!p.Runs(), "disabled"))
	}
	return slices.DeleteFunc(notes, func(note string) bool { return note == "" })
}
