package jq

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/itchyny/gojq"

	"streamer/internal/value"
)

// extension is a builtin that gojq lacks. The fast path and gojq both run this one implementation.
type extension struct {
	name                string
	leastArgs, mostArgs int
	run                 extensionFunc
	ignoresInput        bool
}

// extensionFunc judges its arguments before its input, and gives null for null. So a run on null checks a call.
type extensionFunc func(m *Machine, in value.Value, args []value.Value) (value.Value, error)

var extensions = []extension{
	{name: "_now", run: nowSeconds, ignoresInput: true},
	{name: "lookup", leastArgs: 2, mostArgs: 2, run: lookup, ignoresInput: true},
	{name: "geoip", leastArgs: 1, mostArgs: 1, run: geoIP},
	{name: "grok", leastArgs: 1, mostArgs: 2, run: grok},
	{name: "redact", leastArgs: 1, mostArgs: 2, run: redact},
	{name: "parse_kv", run: parseKV},
	{name: "parse_kv", leastArgs: 2, mostArgs: 2, run: parseKV},
	{name: "parse_csv", mostArgs: 2, run: parseCSV},
	{name: "parse_url", run: parseURL},
	{name: "parse_user_agent", run: parseUserAgent},
	{name: "md5", run: digest("md5")},
	{name: "sha1", run: digest("sha1")},
	{name: "sha256", run: digest("sha256")},
	{name: "sha512", run: digest("sha512")},
	{name: "crc32", run: checksum},
	{name: "hmac", leastArgs: 1, mostArgs: 2, run: keyedDigest},
	{name: "decimal_from_base64", mostArgs: 1, run: decimalFromBase64},
	{name: "_fromdate", run: fromDate},
	{name: "parse_time", mostArgs: 2, run: parseTime},
	{name: "format_time", leastArgs: 1, mostArgs: 2, run: formatTime},
	{name: "time_bucket", leastArgs: 1, mostArgs: 2, run: timeBucket},
}

func findExtension(call *gojq.Func) *extension {
	for i := range extensions {
		if e := &extensions[i]; e.name == call.Name && e.leastArgs <= len(call.Args) && len(call.Args) <= e.mostArgs {
			return e
		}
	}
	return nil
}

func extensionSignatures() (names []string) {
	for _, e := range extensions {
		for arity := e.leastArgs; arity <= e.mostArgs && e.name[0] != '_'; arity++ {
			names = append(names, signature(e.name, arity))
		}
	}
	return names
}

// call runs the extension within the limits. Text costs steps by its length.
func (e *extension) call(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	if !e.ignoresInput {
		if err := m.spendOn(in.Str()); err != nil {
			return value.Null, err
		}
	}
	result, err := e.run(m, in, args)
	return result, cmp.Or(m.exceeded, m.reserve(0), err)
}

func (m *Machine) spendOn(text string) error {
	const bytesPerStep = 4
	return m.spend(1 + len(text)/bytesPerStep)
}

func (m *Machine) extended(e *extension, args []node) node {
	operands, values := argumentOperands(args)
	return product(operands, func(in value.Value) (value.Value, error) {
		result, err := e.call(m, in, values)
		if err != nil && m.exceeded == nil {
			err = &RaisedError{err}
		}
		return result, err
	})
}

var quotedWord = regexp.MustCompile(`"([^"]+)"`)

// CheckArguments finds the first call of an extension whose arguments are literals that it refuses. text is the expression's.
func (m *Machine) CheckArguments(e *Expr, text string) (fault *SourceError) {
	visit(e.whole, func(call *gojq.Func) {
		extension := findExtension(call)
		if fault != nil || extension == nil || extension.ignoresInput || len(call.Args) == 0 ||
			slices.ContainsFunc(call.Args, isComputed) || e.defines(signature(call.Name, len(call.Args))) {
			return
		}
		var args []value.Value
		for _, arg := range call.Args {
			literal, _ := arg.Run(nil).Next()
			v, _ := m.fromGojq(literal, value.DeepestNesting)
			args = append(args, v)
		}
		if _, err := extension.run(m, value.Null, args); err != nil {
			fault = &SourceError{Offset: blame(text, call.Name, err.Error()), Message: err.Error()}
		}
	})
	return fault
}

// blame returns the place of what a message quotes first, or else of the function's call.
func blame(text, function, message string) int {
	at := max(strings.Index(text, function+"("), 0)
	if quoted := quotedWord.FindStringSubmatch(message); quoted != nil {
		if found := regexp.MustCompile(`["{:]` + regexp.QuoteMeta(quoted[1]) + `["}:]`).FindStringIndex(text[at:]); found != nil {
			at += found[0] + 1
		}
	}
	return at
}

// isComputed reports whether q is anything but JSON written out.
func isComputed(q *gojq.Query) (computed bool) {
	visit(q, func(q *gojq.Query) { computed = computed || q.Term == nil && q.Op != gojq.OpComma })
	visit(q, func(member *gojq.ObjectKeyVal) {
		computed = computed || member.Val == nil || member.KeyQuery != nil || strings.HasPrefix(member.Key, "$")
	})
	visit(q, func(t *gojq.Term) {
		computed = computed || len(t.SuffixList) > 0 || !slices.Contains([]gojq.TermType{
			gojq.TermTypeNull, gojq.TermTypeTrue, gojq.TermTypeFalse, gojq.TermTypeNumber, gojq.TermTypeString, gojq.TermTypeArray, gojq.TermTypeObject,
		}, t.Type)
	})
	return computed
}

// prepared is what a Machine has made of its extensions' arguments.
type prepared struct {
	groks, redactions memo[*grokPatterns]
	digests           memo[*digester]
	formats           memo[*timeFormat]
	zones             memo[*time.Location]
	buckets           memo[bucket]
	csv               csvReader
}

// memo keeps what is costly to make. Its keys may come from data, so it forgets when it is full.
type memo[T any] map[string]T

func (c *memo[T]) get(key string, create func(key string) (T, error)) (T, error) {
	const most = 256
	if known, ok := (*c)[key]; ok {
		return known, nil
	}
	key = strings.Clone(key)
	created, err := create(key)
	if err != nil {
		return created, err
	}
	if *c == nil || len(*c) == most {
		*c = memo[T]{}
	}
	(*c)[key] = created
	return created, nil
}

// argumentsKey spells arguments for a memo. It is valid until scratch is next used.
func (m *Machine) argumentsKey(args []value.Value) (string, error) {
	if len(args) == 1 && isText(args[0]) {
		m.scratch = append(append(m.scratch[:0], '"'), args[0].Str()...)
		return value.View(m.scratch), nil
	}
	key, err := value.Encoder{Inexact: value.AsJQ, Limit: m.Limits.ValueBytes}.Append(m.scratch[:0], value.Array(args))
	if err != nil {
		return "", m.exceed(err)
	}
	m.scratch = key
	return value.View(key), nil
}

// oneOrMore returns a text alone, or an array's texts.
func oneOrMore(args []value.Value) (texts []value.Value, ok bool) {
	if texts = args[0].Items(); isText(args[0]) {
		texts = args[:1]
	}
	return texts, len(texts) > 0 && !slices.ContainsFunc(texts, func(v value.Value) bool { return !isText(v) })
}

// needText is nil for null, which extensions pass on.
func needText(function string, in value.Value) error {
	if in.IsNull() {
		return nil
	}
	return cannotApply(function, in, "it takes text")
}

func cannotApply(function string, in value.Value, cause string) error {
	return fmt.Errorf("%s cannot be applied to %s: %s", function, in.Preview(), cause)
}

// textOrNull is null for empty text.
func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null
	}
	return value.String(text)
}

func (m *Machine) object(members ...value.Member) value.Value {
	return value.Distinct(append(m.Arena.Members(len(members))[:0], members...))
}

func lookup(m *Machine, _ value.Value, args []value.Value) (value.Value, error) {
	return m.Lookup(args[0].Str(), args[1])
}

func geoIP(m *Machine, in value.Value, args []value.Value) (value.Value, error) {
	return m.Locate(args[0].Str(), in)
}
