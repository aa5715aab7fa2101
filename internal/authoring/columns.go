package authoring

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/mattn/go-runewidth"
	"go.yaml.in/yaml/v3"

	"streamer/internal/config"
	"streamer/internal/table"
	"streamer/internal/value"
)

// Column is a proposed column.
type Column struct {
	Name, Type, Format, From string
	Rest                     bool
	// Note is what a reader should know of the choice. It quotes no data.
	Note string

	// exactAs is the type of a second column, for times with more digits than a datetime holds.
	exactAs string
}

// names gives out column names that differ in more than case from each other, and from every key.
type names struct {
	// uses counts the keys and given names by their folded form.
	uses map[string]int
}

func fold(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func newNames(fields []*field) *names {
	n := &names{uses: map[string]int{table.IngestedAt: 1, table.Batch: 1}}
	for _, f := range fields {
		n.uses[fold(f.key)]++
	}
	return n
}

const longestName = 100

// canTake reports whether a column of a key's own name would get that key and no other.
func (n *names) canTake(key string) bool {
	return n.uses[fold(key)] == 1 && config.SuitsColumn(key)
}

func isPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

var notInName = regexp.MustCompile(`[^\pL\pN]+`)

// Identifier returns a name of letters, digits and _ that is like text.
func Identifier(text, ifEmpty string) string {
	return cmp.Or(strings.Trim(notInName.ReplaceAllString(text[:min(len(text), longestName)], "_"), "_"), ifEmpty)
}

// unused returns a name that is like text, and takes it.
func (n *names) unused(text string) string {
	base := Identifier(text, "column")
	name := base
	for i := 2; n.uses[fold(name)] > 0; i++ {
		name = base + "_" + strconv.Itoa(i)
	}
	n.uses[fold(name)]++
	return name
}

// append adds a column whose value is at path in the record.
func (n *names) append(columns []Column, name string, column Column, path string) []Column {
	column.Name = name
	if columns = append(columns, column); column.exactAs == "" {
		return columns
	}
	return append(columns, Column{Name: n.unused(name + "_exact"), Type: column.exactAs, From: path, Note: "keeps the digits below a microsecond, which a datetime drops"})
}

var jqIdentifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// keyPath returns jq for a key. A config refuses ${ inside jq.
func keyPath(key string) string {
	if jqIdentifier.MatchString(key) {
		return "." + key
	}
	return ".[" + strings.ReplaceAll(value.String(key).String(), "${", `\u0024{`) + "]"
}

var plainInYAML = regexp.MustCompile(`^[\pL_./][\pL\pN_./-]*$`)

// scalar spells text so that any YAML reader takes it as that text, also inside {...}.
func scalar(text string) string {
	if spelled, _ := yaml.Marshal(text); string(spelled) == text+"\n" && plainInYAML.MatchString(text) {
		return text
	} else if isPrintable(text) {
		return "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strconv.Quote(text)
}

func (c Column) line() string {
	var settings string
	if c.Format != "" {
		settings += ", format: " + c.Format
	}
	if c.From != "" {
		settings += ", from: " + scalar(c.From)
	}
	if c.Rest {
		settings += ", rest: true"
	}
	if settings == "" {
		return scalar(c.Name) + ": " + c.Type
	}
	return scalar(c.Name) + ": {type: " + scalar(c.Type) + settings + "}"
}

// ColumnsYAML returns the columns key of a table, indented as it is in a config.
func ColumnsYAML(columns []Column) string {
	const widestAligned = 50
	width := 0
	for _, c := range columns {
		if c.Note != "" {
			width = min(max(width, runewidth.StringWidth(c.line())), widestAligned)
		}
	}
	var text strings.Builder
	text.WriteString("    columns:\n")
	for _, c := range columns {
		line := c.line()
		if c.Note != "" {
			line = runewidth.FillRight(line, width) + "  # " + c.Note
		}
		text.WriteString("      " + line + "\n")
	}
	return text.String()
}
