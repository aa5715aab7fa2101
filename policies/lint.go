package policies

import "slices"

// Slow returns the parts of a table's jq that always run in gojq.
func (p *Plan) Slow(name string) (parts []string) {
	expressions := slices.Clone(p.tables[name].from)
	for _, t := range p.config.Tables {
		for _, policy := range p.tables[t.Name].readers {
			if policy.target.Name == name {
				expressions = append(expressions, policy.query)
			}
		}
	}
	for _, expr := range expressions {
		if expr != nil {
			parts = append(parts, p.NewMachine().Compile(expr).Slow...)
		}
	}
	return parts
}
