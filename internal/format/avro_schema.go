package format

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/twmb/avro"

	"streamer/internal/value"
)

// avroType reads one value of a schema. The value means nothing if the reader has stopped.
type avroType func(r *avroReader, depth int) value.Value

// avroCompiler turns a schema that the library has parsed and checked into an avroType.
type avroCompiler struct {
	// definitions and compiled are by full name.
	definitions map[string]*avro.SchemaNode
	compiled    map[string]*avroType
	// verbatim gives bytes and strings as strings that are neither encoded nor checked.
	verbatim bool
}

const captureSchema = "Microsoft.ServiceBus.Messaging.EventData"

// parseAvro parses a schema, after those whose types it refers to.
func parseAvro(text string, references ...string) (schema, error) {
	c, root, err := newAvroCompiler(slices.Concat(references, []string{text})...)
	if err != nil {
		return nil, err
	}
	return c.compile(root, ""), nil
}

// newAvroCompiler also returns the last of the schemas.
func newAvroCompiler(texts ...string) (c *avroCompiler, root *avro.SchemaNode, _ error) {
	var cache avro.SchemaCache
	c = &avroCompiler{definitions: map[string]*avro.SchemaNode{}, compiled: map[string]*avroType{}}
	for _, text := range texts {
		parsed, err := cache.Parse(text, avro.WithLaxNames(avro.JavaNaming))
		if err != nil {
			return nil, nil, fmt.Errorf("not an Avro schema: %w", err)
		}
		root = parsed.Root()
		c.collect(root)
	}
	return c, root, nil
}

func qualified(namespace, name string) string {
	if namespace == "" || strings.Contains(name, ".") {
		return strings.TrimPrefix(name, ".")
	}
	return namespace + "." + name
}

// isNamed tells a definition from a reference to a type that is called "record" or the like.
func isNamed(n *avro.SchemaNode) bool {
	return n.Name != "" && (n.Type == "record" || n.Type == "error" || n.Type == "enum" || n.Type == "fixed")
}

func (c *avroCompiler) collect(n *avro.SchemaNode) {
	if isNamed(n) {
		c.definitions[qualified(n.Namespace, n.Name)] = n
	}
	for _, inner := range []*avro.SchemaNode{n.Items, n.Values} {
		if inner != nil {
			c.collect(inner)
		}
	}
	for i := range n.Branches {
		c.collect(&n.Branches[i])
	}
	for i := range n.Fields {
		c.collect(&n.Fields[i].Type)
	}
}

// compile takes the namespace of the enclosing named type.
func (c *avroCompiler) compile(n *avro.SchemaNode, namespace string) avroType {
	switch {
	case isNamed(n):
		return c.named(qualified(n.Namespace, n.Name))
	case n.Type == "array" && n.Items != nil:
		return avroArray(c.compile(n.Items, namespace))
	case n.Type == "map" && n.Values != nil:
		return avroMap(c.compile(n.Values, namespace))
	case n.Type == "union" && n.Branches != nil:
		var branches []avroType
		for i := range n.Branches {
			branches = append(branches, c.compile(&n.Branches[i], namespace))
		}
		return avroChoice(branches)
	}
	if scalar := c.scalar(n); scalar != nil {
		return scalar
	} else if name := qualified(namespace, n.Type); c.definitions[name] != nil {
		return c.named(name)
	}
	return c.named(n.Type)
}

func (c *avroCompiler) named(name string) avroType {
	if known := c.compiled[name]; known != nil { // it may be this type's own field, and not be ready
		return func(r *avroReader, depth int) value.Value { return (*known)(r, depth) }
	}
	n, t := c.definitions[name], new(avroType)
	var parts []avroType
	switch c.compiled[name] = t; {
	case n == nil:
		*t = func(r *avroReader, _ int) value.Value { return r.stop(fmt.Errorf("it has no type %q", name)) }
	case n.Type == "fixed":
		*t = c.scalar(n)
	case n.Type == "enum":
		for _, symbol := range n.Symbols {
			parts = append(parts, func(r *avroReader, _ int) value.Value { return r.text(symbol) })
		}
		*t = avroChoice(parts)
	default:
		var names []string
		for i := range n.Fields {
			names, parts = append(names, n.Fields[i].Name), append(parts, c.compile(&n.Fields[i].Type, name[:max(strings.LastIndexByte(name, '.'), 0)]))
		}
		*t = avroRecord(names, parts)
	}
	return *t
}

// scalar returns nil for a reference to a named type.
func (c *avroCompiler) scalar(n *avro.SchemaNode) avroType {
	content := (*avroReader).sized
	if n.Type == "fixed" && !isNamed(n) {
		return nil
	} else if n.Type == "fixed" {
		content = func(r *avroReader) []byte { return r.take(int64(n.Size)) }
	}
	if logical := avroLogical(n, content); logical != nil {
		return logical
	} else if c.verbatim && (n.Type == "string" || n.Type == "bytes") {
		return func(r *avroReader, _ int) value.Value { return value.String(value.View(r.sized())) }
	}
	switch n.Type {
	case "null":
		return func(*avroReader, int) value.Value { return value.Null }
	case "boolean":
		return func(r *avroReader, _ int) value.Value { return value.Bool(r.bits(1) == 1) }
	case "int":
		return func(r *avroReader, _ int) value.Value { return value.Int(r.int()) }
	case "long":
		return func(r *avroReader, _ int) value.Value { return value.Int(r.long()) }
	case "float":
		return func(r *avroReader, _ int) value.Value {
			return value.Float(float64(math.Float32frombits(uint32(r.bits(4)))))
		}
	case "double":
		return func(r *avroReader, _ int) value.Value { return value.Float(math.Float64frombits(r.bits(8))) }
	case "string":
		return func(r *avroReader, _ int) value.Value { return r.text(value.View(r.sized())) }
	case "bytes", "fixed":
		return func(r *avroReader, _ int) value.Value { return r.bytes(content(r)) }
	default:
		return nil
	}
}

// avroLogical returns nil for a type that is read as its plain one.
func avroLogical(n *avro.SchemaNode, content func(*avroReader) []byte) avroType {
	if !n.OkLogicalType() {
		return nil
	}
	unit := n.LogicalType[strings.LastIndexByte(n.LogicalType, '-')+1:]
	perSecond := map[string]int64{"millis": 1e3, "micros": 1e6, "nanos": 1e9}[unit]
	switch kind := strings.TrimSuffix(n.LogicalType, "-"+unit); {
	case kind == "date":
		return func(r *avroReader, _ int) value.Value { return date(r.int()) }
	case kind == "timestamp", kind == "local-timestamp":
		zoned := kind == "timestamp"
		return func(r *avroReader, _ int) value.Value { return r.instant(sinceEpoch(r.long(), perSecond), zoned) }
	case kind == "time":
		return func(r *avroReader, _ int) value.Value {
			count := r.long()
			return span(count/perSecond, count%perSecond*(1e9/perSecond))
		}
	case kind == "decimal":
		return func(r *avroReader, _ int) value.Value { return r.decimal(content(r), n.Scale) }
	case n.LogicalType == "big-decimal":
		return func(r *avroReader, _ int) value.Value { return r.bigDecimal() }
	case kind == "duration":
		return func(r *avroReader, _ int) value.Value {
			return value.String(avro.DurationFromBytes(content(r)).String())
		}
	case kind == "uuid" && n.Type == "fixed":
		return func(r *avroReader, _ int) value.Value {
			id, _ := uuid.FromBytes(content(r)) // fails only if the reader has stopped
			return value.String(id.String())
		}
	default:
		return nil
	}
}
