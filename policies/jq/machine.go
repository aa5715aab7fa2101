package jq

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// Limits bounds one run of a program.
type Limits struct {
	// ValueBytes bounds Arena.Used, and by estimate what gojq builds.
	ValueBytes int
	Steps      int
	Time       time.Duration
}

// The limits' errors, with value.ErrTooLarge. try does not catch them, and they quote no data.
var (
	ErrTooManySteps = errors.New("the expression took more steps than limits.max_steps; does it loop without end?")
	ErrTooSlow      = errors.New("the expression ran for longer than limits.max_time")
)

// RaisedError is an error that jq raised and nothing caught. Its text may quote data.
type RaisedError struct{ cause error }

func (e *RaisedError) Error() string { return e.cause.Error() }

// Machine is the state in which programs run. It and its programs belong to one goroutine.
type Machine struct {
	// Arena holds what programs build. Its owner resets it between records.
	Arena  *value.Arena
	Limits Limits
	// Now is what now gives.
	Now time.Time
	// Meta gives $meta.
	Meta func() value.Value
	// Lookup serves lookup(NAME; KEY).
	Lookup func(name string, key value.Value) (value.Value, error)
	// Locate serves geoip(NAME).
	Locate func(name string, address value.Value) (value.Value, error)
	// Secret gives hmac the key of a name.
	Secret func(name string) (string, error)

	// running counts the programs under way. One that an emit starts shares the limits of the run that it is in.
	running          int
	steps, nextCheck int
	lastCheck        time.Time
	elapsed          time.Duration
	// exceeded is the limit that ended this run.
	exceeded error

	guard     guard
	delegates map[string]*gojqProgram
	scratch   []byte
	keyed     []keyed
	ordering  ordering
	scanner   value.Scanner
	prepared  prepared
}

// Program is an expression compiled for one Machine.
type Program struct {
	// Slow lists the sub-expressions that always run in gojq.
	Slow []string

	machine *Machine
	one     evaluate
	start   step
	emit    step
}

// Compile prepares e to run on m.
func (m *Machine) Compile(e *Expr) *Program {
	c := compiler{m: m}
	compile := c.query
	if retriesPatterns(e.whole) {
		compile = c.fallback
	}
	n := compile(e.query, e.scope)
	p := &Program{machine: m, one: n.one, Slow: c.slow}
	p.start = n.into(func(v value.Value) error { return p.emit(v) })
	return p
}

// Run calls emit with each output, and stops at the first error. emit may run other programs.
func (p *Program) Run(in value.Value, emit func(value.Value) error) error {
	p.machine.begin()
	p.emit = emit
	p.machine.running++
	err := p.start(in)
	p.machine.running--
	if halt, ok := err.(*gojq.HaltError); ok { //nolint:errorlint // never wrapped, and this is the hot path
		if halt.ExitCode() == 0 {
			return nil
		}
		return &RaisedError{halt}
	}
	return err
}

// ErrSeveralOutputs is Value's error for a second output.
var ErrSeveralOutputs = errors.New("the expression gave more than one value; wrap it in [...] or first(...)")

// Value returns the program's only output, or null if it has none.
func (p *Program) Value(in value.Value) (value.Value, error) {
	if p.one == nil {
		return p.onlyOutput(in)
	}
	p.machine.begin()
	return p.one(in)
}

func (p *Program) onlyOutput(in value.Value) (only value.Value, err error) {
	seen := false
	err = p.Run(in, func(v value.Value) error {
		if seen {
			return ErrSeveralOutputs
		}
		only, seen = v, true
		return nil
	})
	return only, err
}

// CheckWritable refuses a value that shares its parts so often that it could not be written out.
func (m *Machine) CheckWritable(v value.Value) error {
	if v.Scanned() {
		return nil
	}
	const mostEscaped = len(`\u0000`)
	if size, isFlat := flatSize(v); isFlat && m.Arena.Used+mostEscaped*size <= m.Limits.ValueBytes {
		m.Arena.Used += size
		return nil
	}
	text, err := value.Encoder{Inexact: value.AsJQ, Limit: m.Limits.ValueBytes}.Append(m.scratch[:0], v)
	m.Arena.Used += len(text)
	return cmp.Or(err, m.reserve(0))
}

// flatSize gives about the length of an object's JSON, unless it holds containers.
func flatSize(object value.Value) (size int, isFlat bool) {
	const punctuationAndNumber = 16
	for _, member := range object.Members() {
		if member.Value.Kind() >= value.KindArray {
			return 0, false
		}
		size += len(member.Key) + len(member.Value.Spelling()) + punctuationAndNumber
	}
	return size, object.Kind() == value.KindObject
}

const stepsPerCheck = 1024

func (m *Machine) begin() {
	if m.running > 0 {
		return
	}
	if m.nextCheck != stepsPerCheck || m.exceeded != nil {
		m.nextCheck, m.lastCheck, m.elapsed, m.exceeded = stepsPerCheck, time.Time{}, 0, nil
	}
	m.steps = 0
	if m.guard.used {
		m.guard = guard{}
	}
}

// spend counts steps, and now and then checks every limit.
func (m *Machine) spend(steps int) error {
	if m.steps += steps; m.steps < m.nextCheck {
		return nil
	}
	return m.checkLimits()
}

func (m *Machine) checkLimits() error {
	m.nextCheck = m.steps + stepsPerCheck
	now := time.Now()
	if !m.lastCheck.IsZero() {
		// A pause of the whole process must not be blamed on the record.
		m.elapsed += min(now.Sub(m.lastCheck), m.Limits.Time/4)
	}
	m.lastCheck = now
	switch {
	case m.steps > m.Limits.Steps:
		return m.exceed(ErrTooManySteps)
	case m.elapsed > m.Limits.Time:
		return m.exceed(ErrTooSlow)
	default:
		return m.reserve(0)
	}
}

// reserve checks that n more bytes may be built.
func (m *Machine) reserve(n int) error {
	if m.Arena.Used+n > m.Limits.ValueBytes {
		return m.exceed(value.ErrTooLarge)
	}
	return nil
}

func (m *Machine) exceed(limit error) error {
	m.exceeded = limit
	return limit
}

// stepCounter is a context only in name: gojq asks for Done before each instruction,
// which makes a count of steps that does not depend on the machine's speed.
type stepCounter struct {
	context.Context //nolint:containedctx // only to fill the interface
	m               *Machine
}

var closed = func() chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}()

func (c stepCounter) Done() <-chan struct{} {
	if c.m.exceeded != nil || c.m.spend(1) != nil {
		return closed
	}
	return nil
}

func (c stepCounter) Err() error { return c.m.exceeded }
