package jq

import (
	"context"
	"errors"
	"fmt"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// gojqProgram is a query that gojq runs for one Machine, inside the guards.
type gojqProgram struct {
	m         *Machine
	query     *gojq.Query
	variables []string
	code      *gojq.Code
	runs      int
}

// runsPerCompile bounds gojq's cache of regular expressions, which data can fill.
const runsPerCompile = 8192

func (p *gojqProgram) run(in any, variables []any, emit step) (err error) {
	if p.runs%runsPerCompile == 0 {
		p.code, err = gojq.Compile(guarded(p.query), append(p.m.hostFunctions(), gojq.WithVariables(p.variables))...)
		if err != nil {
			return fmt.Errorf("BUG: a checked expression does not compile: %w", err)
		}
	}
	p.runs++
	m := p.m
	for outputs := p.code.RunWithContext(stepCounter{context.Background(), m}, in, variables...); ; {
		output, ok := nextOutput(outputs)
		if m.exceeded != nil || !ok {
			return m.exceeded
		}
		if halt, ok := output.(*gojq.HaltError); ok {
			return halt
		} else if cause, ok := output.(error); ok {
			return &RaisedError{cause}
		}
		v, err := m.fromGojq(output, value.DeepestNesting)
		if err == nil {
			err = emit(v)
		}
		if err != nil {
			return err
		}
	}
}

// nextOutput makes a panic in gojq the failure of one record, which would otherwise stop the stream for good.
func nextOutput(outputs gojq.Iter) (output any, ok bool) {
	defer func() {
		if r := recover(); r != nil {
			output, ok = fmt.Errorf("gojq failed: %v", r), true
		}
	}()
	return outputs.Next()
}

// fallback runs q in gojq, on as much of the input and of each variable as it needs.
func (c *compiler) fallback(q *gojq.Query, s *scope) node {
	c.slow = append(c.slow, q.String())
	m, d, inputNeed := c.m, detach(q, s), inputNeed(q, s)
	program := &gojqProgram{m: m, query: d.query}
	usesMeta, metaNeed := mentioned(d.query)[MetaVariable], variableNeed(d.query, MetaVariable)
	meta := new(value.Value)
	if usesMeta {
		d.variables = append(d.variables, detachedVariable{MetaVariable, meta, metaNeed})
	}
	for _, v := range d.variables {
		program.variables = append(program.variables, v.name)
	}
	return node{many: func(next step) step {
		return func(in value.Value) error {
			if usesMeta {
				*meta = m.Meta()
			}
			out := m.exporter()
			variables := make([]any, len(d.variables))
			for i, v := range d.variables {
				variables[i] = out.part(*v.slot, v.need)
			}
			input := out.part(in, inputNeed)
			if out.err != nil {
				return m.exceed(out.err)
			}
			return program.run(input, variables, next)
		}
	}}
}

var delegateVariables = []string{"$a", "$b", "$c"}

// delegate has gojq evaluate a built-in expression with one output, such as $a + $b.
func (m *Machine) delegate(spelled string, in value.Value, args ...value.Value) (result value.Value, err error) {
	if m.exceeded != nil {
		return result, m.exceeded
	}
	program := m.delegates[spelled]
	if program == nil {
		program = &gojqProgram{m: m, query: mustParse(spelled), variables: delegateVariables[:len(args)]}
		if m.delegates == nil {
			m.delegates = map[string]*gojqProgram{}
		}
		m.delegates[spelled] = program
	}
	out := m.exporter()
	variables := make([]any, len(args))
	for i, arg := range args {
		variables[i] = out.part(arg, needWhole)
	}
	input := out.part(in, needWhole)
	if out.err != nil {
		return result, m.exceed(out.err)
	}
	err = program.run(input, variables, func(v value.Value) error {
		result = v
		return nil
	})
	return result, err
}

// caught returns what catch receives.
func (m *Machine) caught(raised *RaisedError) (value.Value, error) {
	if withValue, ok := errors.AsType[gojq.ValueError](raised.cause); ok {
		return m.fromGojq(withValue.Value(), value.DeepestNesting)
	}
	return m.fromGojq(raised.Error(), 1)
}

// hostFunctions gives gojq the extensions and the guards.
func (m *Machine) hostFunctions() []gojq.CompilerOption {
	options := m.guardFunctions()
	for _, e := range extensions {
		options = append(options, gojq.WithFunction(e.name, e.leastArgs, e.mostArgs, func(in any, args []any) any {
			if e.ignoresInput {
				in = nil // which may be large
			}
			all, err := m.fromGojq(append([]any{in}, args...), value.DeepestNesting)
			if err != nil {
				return err
			}
			result, err := e.call(m, all.Items()[0], all.Items()[1:])
			if err != nil {
				return err
			}
			out := m.exporter()
			exported := out.part(result, needWhole)
			if out.err != nil {
				return m.exceed(out.err)
			}
			return exported
		}))
	}
	return options
}
