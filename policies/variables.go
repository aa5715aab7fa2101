package policies

import "streamer/internal/value"

// WithVariables returns a plan in which jq that is parsed from now on may use some variables. Each key starts with $.
func (p *Plan) WithVariables(variables []value.Member) *Plan {
	with := *p
	for _, v := range variables {
		with.library = with.library.Bind(v.Key, v.Value)
	}
	return &with
}
