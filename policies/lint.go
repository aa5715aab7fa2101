package policies

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/policies/jq"
)

// Slow returns the parts of a table's jq that always run in gojq.
func (p *Plan) Slow(name string) []string {
	expressions := slices.Clone(p.tables[name].from)
	for _, policy := range p.writers(name) {
		expressions = append(expressions, policy.query)
	}
	return p.slow(expressions...)
}

// SlowInSource is Slow for the jq of one of the config's sources.
func (p *Plan) SlowInSource(source *config.Source) []string {
	in := p.inputs[source.Name]
	return p.slow(in.records, in.table, in.format)
}

func (p *Plan) slow(expressions ...*jq.Expr) (parts []string) {
	for _, expr := range expressions {
		if expr != nil {
			parts = append(parts, p.NewMachine().Compile(expr).Slow...)
		}
	}
	return parts
}

// writers lists the enabled policies that give a table rows.
func (p *Plan) writers(name string) (writers []*policyPlan) {
	for _, t := range p.config.Tables {
		for _, policy := range p.tables[t.Name].readers {
			if policy.target.Name == name {
				writers = append(writers, policy)
			}
		}
	}
	return writers
}

// Warnings lists the likely slips in policies, each a *config.Error. None stops a config from running.
func (p *Plan) Warnings() (warnings []error) {
	for _, t := range p.config.Tables {
		for _, policy := range p.writers(t.Name) {
			outline := policy.query.Outline()
			warnings = slices.Concat(warnings, policy.missingFields(outline, p.tables[policy.Source]), policy.strayKeys(outline), policy.unsetColumns(outline))
		}
	}
	return warnings
}

func (p *policyPlan) missingFields(outline jq.Outline, source *tablePlan) (warnings []error) {
	if source.Raw() || source.Evolve {
		return nil
	}
	columns := source.ColumnNames()
	for _, key := range outline.Reads {
		if slices.Contains(columns, key) || key == table.IngestedAt || key == table.Batch {
			continue
		}
		hint := "add the column there"
		if nearest := config.Nearest(key, columns); nearest != "" {
			hint = fmt.Sprintf("did you mean %q?", nearest)
		} else if rest := source.Rest(); rest != nil {
			hint += ", or look for the key in its column " + rest.Name
		}
		warnings = append(warnings, p.warning(key, `[.{,]\s*"?`, "table %s has no column %q, so this is always null; %s", source.Name, key, hint))
	}
	return warnings
}

func (p *policyPlan) strayKeys(outline jq.Outline) (warnings []error) {
	t := p.target
	if t.Raw() || t.Evolve || t.Rest() != nil {
		return nil
	}
	for _, key := range outline.Writes {
		if t.reads(key) {
			continue
		}
		hint := "add the column, or leave the key out"
		if nearest := config.Nearest(key, t.ColumnNames()); strings.EqualFold(nearest, key) {
			hint = fmt.Sprintf("column %s takes its from instead", nearest)
		} else if nearest != "" {
			hint = fmt.Sprintf("did you mean %q?", nearest)
		}
		warnings = append(warnings, p.warning(key, `[{,]\s*["$]?`, "no column of %s takes the key %q, so its value is not stored; %s", t.Name, key, hint))
	}
	return warnings
}

// reads reports whether any column may look at a key.
func (t *tablePlan) reads(key string) bool {
	for i, c := range t.Columns {
		if t.from[i] == nil {
			if strings.EqualFold(c.Name, key) {
				return true
			}
		} else if keys, whole := t.from[i].Reads(); whole || slices.Contains(keys, key) {
			return true
		}
	}
	return false
}

func (p *policyPlan) unsetColumns(outline jq.Outline) (warnings []error) {
	if !outline.Complete || len(outline.Writes) == 0 {
		return nil
	}
	for _, c := range p.target.Columns {
		isSet := slices.ContainsFunc(outline.Writes, func(key string) bool { return strings.EqualFold(key, c.Name) })
		if c.Required && !c.Rest && c.From.Text == "" && !isSet {
			warnings = append(warnings, p.Query.Pos.Errorf("no output has the key %q, which table %s requires, so each is a failure; add the key", c.Name, p.target.Name))
		}
	}
	return warnings
}

// warning points at a key where it follows the pattern, else wherever it stands. It may be in a function instead.
func (p *policyPlan) warning(key, before, format string, args ...any) error {
	for _, before := range []string{before, `\W`} {
		if at := regexp.MustCompile(before + `(` + regexp.QuoteMeta(strings.ToValidUTF8(key, "")) + `)(\W|$)`).FindStringSubmatchIndex(p.Query.Text); at != nil {
			return p.Query.ErrorAt(at[2], fmt.Sprintf(format, args...))
		}
	}
	return p.Query.Pos.Errorf("in a function that this policy calls: "+format, args...)
}
