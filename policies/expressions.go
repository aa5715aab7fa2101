package policies

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
	"streamer/policies/jq"
)

// Parse checks jq that may call the config's functions and lookups.
func (p *Plan) Parse(q config.JQ, withMeta bool) (*jq.Expr, error) {
	expr, fault := p.library.Parse(q.Text, withMeta)
	return p.checked(q, expr, fault)
}

func (p *Plan) checked(q config.JQ, expr *jq.Expr, fault *jq.SourceError) (*jq.Expr, error) {
	if fault != nil {
		return nil, q.ErrorAt(fault.Offset, fault.Message+p.hint(fault.Unknown, q.Text[:fault.Offset]))
	}
	for _, name := range expr.Lookups() {
		if p.config.Lookup(name) == nil {
			return nil, q.ErrorAt(strings.Index(q.Text, `"`+name+`"`), p.noSuchLookup(name).Error())
		}
	}
	if fault := p.NewMachine().CheckArguments(expr, q.Text); fault != nil {
		return nil, q.ErrorAt(fault.Offset, fault.Message)
	}
	var metaKeys []string
	for _, field := range format.MetaFields {
		metaKeys = append(metaKeys, field.Name[1:])
	}
	for _, key := range expr.MetaKeys() {
		if !slices.Contains(metaKeys, key) {
			return nil, q.ErrorAt(strings.Index(q.Text, key), fmt.Sprintf("$meta has no %q; %s", key, config.Suggest(key, metaKeys)))
		}
	}
	if pattern, err := expr.BadRegexp(); err != nil {
		return nil, q.ErrorAt(strings.Index(q.Text, `"`+pattern[:min(1, len(pattern))]),
			fmt.Sprintf("%v; patterns use Go's syntax, which has no look-around or backreferences", err))
	}
	return expr, nil
}

var hyphenatedKey = regexp.MustCompile(`\.(\w+-)$`)

func (p *Plan) hint(unknown, before string) string {
	switch {
	case unknown == "":
		return ""
	case unknown == jq.MetaVariable:
		return "; a typed table's rows do not carry $meta, so give it a column such as offset: {type: long, from: $meta.offset}"
	case hyphenatedKey.MatchString(before):
		return fmt.Sprintf(`; write a key that has a hyphen as .["%s%s"]`, hyphenatedKey.FindStringSubmatch(before)[1], unknown)
	case unknown[0] == '$':
		return "; bind it first, as in . as " + unknown + " | ..."
	}
	var names, arities []string
	for _, function := range p.library.Functions() {
		name, arity, _ := strings.Cut(function, "/")
		if names = append(names, name); name == unknown {
			arities = append(arities, arity)
		}
	}
	if slices.Sort(arities); len(arities) > 0 {
		return fmt.Sprintf("; it takes %s arguments, separated by ;", strings.Join(slices.Compact(arities), " or "))
	}
	if nearest := config.Nearest(unknown, names); nearest != "" && len(unknown) > 3 {
		return fmt.Sprintf("; did you mean %s, or the field .%s?", nearest, unknown)
	}
	return fmt.Sprintf(`; write .%s for a field, or "%s" for text`, unknown, unknown)
}

// NewMachine returns a jq machine with the plan's lookups, secrets and limits, for one goroutine.
func (p *Plan) NewMachine() *jq.Machine {
	limits := p.config.Limits
	m := &jq.Machine{
		Arena:  new(value.Arena),
		Limits: jq.Limits{ValueBytes: int(limits.MaxValueSize), Steps: int(limits.MaxSteps), Time: time.Duration(limits.MaxTime)},
		Now:    time.Now(),
	}
	p.serveLookups(m)
	m.Secret = p.secret
	return m
}

func (p *Plan) secret(name string) (string, error) {
	var names []string
	for _, s := range p.config.NamedSecrets {
		if s.Name == name {
			return s.Value, nil
		}
		names = append(names, s.Name)
	}
	return "", fmt.Errorf("no secret %q under secrets; %s", name, config.Suggest(name, names))
}
