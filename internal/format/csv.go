package format

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"streamer/internal/config"
	"streamer/internal/value"
)

// csvLayout is what the start of a file says about its rows. It is immutable.
type csvLayout struct {
	separator byte
	// header is nil if there is none; headerText is its line, to put before a failed row.
	header     []string
	headerText string
	// spaced says that the header has a space after each separator, which is then no part of a field.
	spaced bool
	// width is the number of fields in a row, or zero if only the table can say.
	width int
}

// dialect reads rows. It is our own, not encoding/csv, so that fields view the input and no row allocates.
type dialect struct {
	separator byte
	format    config.Format
	spaced    bool
	// mostFields, unless zero, ends a row early, so that stray quotes do not each lead to the end of the file.
	mostFields int
	// fields is the last row read.
	fields []string
}

var (
	errOpenQuote  = errors.New(`a quoted field is not closed; write a " inside one as ""`)
	errAfterQuote = errors.New(`text follows a quoted field; write a " inside one as ""`)
	tsvEscapes    = strings.NewReplacer(`\t`, "\t", `\n`, "\n", `\r`, "\r", `\\`, `\`)
)

// row reads the row that starts text, and returns the position after its line break.
func (d *dialect) row(text string) (next int, err error) {
	for i := d.plainFields(text); ; i++ {
		start := i
		for i < len(text) && text[i] == ' ' && d.separator != ' ' {
			i++
		}
		var field string
		if i < len(text) && text[i] == '"' && d.format != config.TSVE {
			if field, i, err = d.quoted(text, i+1); err != nil {
				return i, err
			}
		} else {
			for i < len(text) && text[i] != d.separator && text[i] != '\n' {
				i++
			}
			if d.spaced && start > 0 && start < i && text[start] == ' ' {
				start++
			}
			if field = text[start:i]; i == len(text) || text[i] == '\n' {
				field = strings.TrimSuffix(field, "\r")
			}
			if d.format == config.TSVE && strings.Contains(field, `\`) {
				field = tsvEscapes.Replace(field)
			}
		}
		if d.fields = append(d.fields, field); i == len(text) || text[i] == '\n' {
			return min(i+1, len(text)), nil
		} else if len(d.fields) == d.mostFields {
			return i, errOpenQuote
		}
	}
}

// plainFields starts a row with the fields that are just what stands between two separators, and returns where the next begins.
func (d *dialect) plainFields(text string) (start int) {
	if d.fields = d.fields[:0]; d.spaced || d.mostFields > 0 || d.format == config.TSVE {
		return 0
	}
	const ones, lows = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	bytesOf := func(w uint64, c byte) uint64 {
		w ^= ones * uint64(c)
		return ^(w&lows + lows | w | lows)
	}
	for i := 0; i+8 <= len(text); i += 8 {
		w := binary.LittleEndian.Uint64([]byte(text[i : i+8]))
		if bytesOf(w, '"')|bytesOf(w, '\n') != 0 {
			break
		}
		for separators := bytesOf(w, d.separator); separators != 0; separators &= separators - 1 {
			end := i + bits.TrailingZeros64(separators)/8
			d.fields, start = append(d.fields, text[start:end]), end+1
		}
	}
	return start
}

// quoted reads from after an opening quote to the separator or line break that follows the field.
func (d *dialect) quoted(text string, start int) (field string, end int, err error) {
	for end = start; ; end += 2 {
		length := strings.IndexByte(text[end:], '"')
		if length < 0 {
			return "", len(text), errOpenQuote
		}
		if end += length; !strings.HasPrefix(text[end:], `""`) {
			break
		}
	}
	// A line break inside a field is the same whichever way the file ends its lines.
	field = strings.ReplaceAll(strings.ReplaceAll(text[start:end], `""`, `"`), "\r\n", "\n")
	for end++; end < len(text) && text[end] != d.separator && text[end] != '\n'; end++ {
		if text[end] != ' ' && text[end] != '\r' {
			return "", end, errAfterQuote
		}
	}
	return field, end, nil
}

// filled counts the fields of the last row that are not blank.
func (d *dialect) filled() (count int) {
	for _, field := range d.fields {
		if strings.TrimSpace(field) != "" {
			count++
		}
	}
	return count
}

func (d *dialect) isBlank() bool {
	return !slices.ContainsFunc(d.fields, func(field string) bool { return strings.TrimSpace(field) != "" })
}

// names returns the last row as a header.
func (d *dialect) names() ([]string, error) {
	const mostColumns = 16_384
	if len(d.fields) > mostColumns {
		return nil, fmt.Errorf("the header has more than %d fields; is this CSV, with line breaks?", mostColumns)
	}
	names := make([]string, len(d.fields))
	for i, field := range d.fields {
		if names[i] = strings.Clone(strings.TrimSpace(field)); !utf8.ValidString(field) {
			return nil, errNotUTF8
		} else if names[i] != "" && slices.Index(names, names[i]) < i {
			return nil, fmt.Errorf("fields %d and %d of the header have the same name; rename one", slices.Index(names, names[i])+1, i+1)
		}
	}
	return names, nil
}

// spelling returns how the table spells a header's name, if it knows it: "User ID" is user_id.
func (c *Columns) spelling(name string) (string, bool) {
	if slices.Contains(c.Known, name) {
		return name, true
	}
	loose := func(name string) string { return strings.ReplaceAll(strings.Join(strings.Fields(name), "_"), "-", "_") }
	if i := slices.IndexFunc(c.Known, func(known string) bool { return strings.EqualFold(loose(known), loose(name)) }); i >= 0 {
		return c.Known[i], true
	}
	return name, false
}

// keys returns the key of each field, or nil if a row is to be an array.
func (c *Columns) keys(header []string) []string {
	if header == nil {
		return c.ByPosition
	}
	keys := slices.Clone(header)
	for i, name := range header {
		if spelled, _ := c.spelling(name); !slices.Contains(keys, spelled) {
			keys[i] = spelled
		}
	}
	for position, column := range c.ByPosition {
		if c.Ordinals && column != "" && position < len(keys) {
			if other := slices.Index(keys, column); other >= 0 {
				keys[other] = ""
			}
			keys[position] = column
		}
	}
	return keys
}

// rows decodes CSV. A piece of a file is one row, under the file's layout.
func (d *Decoder) rows(text string, layout Layout, columns *Columns) (err error) {
	if !utf8.ValidString(text) {
		return errNotUTF8
	}
	file := layout.csv
	if file == nil {
		file = &csvLayout{separator: cmp.Or(byte(d.codec.reading.Separator), config.Separators[layout.Format])}
	}
	d.dialect.separator, d.dialect.format, d.dialect.spaced = file.separator, layout.Format, file.spaced
	wantsHeader := !layout.piece && d.codec.reading.Header != nil && *d.codec.reading.Header
	if d.keysFor != layout.csv || d.keysOf != columns || wantsHeader {
		d.keys, d.shape, d.keysFor, d.keysOf = columns.keys(file.header), nil, layout.csv, columns
		if !wantsHeader && !slices.Contains(d.keys, "") {
			d.shape = value.NewShape(d.keys)
		}
	}
	for width := file.width; text != ""; {
		next, err := d.dialect.row(text)
		isOneValue := text[0] == '"' && len(d.dialect.fields) == 1 && cmp.Or(width, len(d.keys)) == 1 // "" is how a writer tells it from a blank row
		switch text = text[next:]; {
		case err != nil:
			return err
		case d.dialect.isBlank() && !isOneValue:
		case wantsHeader:
			header, err := d.dialect.names()
			if err != nil {
				return err
			}
			d.keys, d.shape, width, wantsHeader = columns.keys(header), nil, len(header), false
		default:
			if err := d.checkWidth(width, columns); err != nil {
				return err
			}
			d.records = append(d.records, d.rowValue(layout.Format))
			if !d.builder.room(0) {
				_, err := d.builder.finish(value.Null)
				return err
			}
		}
	}
	return nil
}

func (d *Decoder) checkWidth(width int, columns *Columns) error {
	const advice = "fields; quote any that holds the separator"
	switch got := len(d.dialect.fields); {
	case width > 0 && got != width:
		return fmt.Errorf("the row has %d fields and the first has %d %s", got, width, advice)
	case got < len(d.keys), got > len(d.keys) && len(d.keys) > 0 && !columns.Ordinals:
		return fmt.Errorf("the row has %d fields and the table takes %d %s, or check separator", got, len(d.keys), advice)
	default:
		return nil
	}
}

func (d *Decoder) rowValue(format config.Format) value.Value {
	fields, arena := d.dialect.fields, d.scanner.Arena
	if len(d.keys) == 0 {
		items := arena.Values(len(fields))
		for i, field := range fields {
			items[i] = value.String(field)
		}
		return value.Array(items)
	}
	if d.shape != nil && len(fields) == len(d.keys) && format != config.W3C {
		row, members := arena.Shaped(d.shape)
		for i, field := range fields[:len(members)] {
			members[i].Value = value.String(field)
		}
		return row
	}
	members := arena.Members(len(fields))[:0]
	for i, field := range fields {
		member := value.Member{Value: value.String(field)}
		if i < len(d.keys) {
			member.Key = d.keys[i]
		}
		if member.Key == "" && field == "" {
			continue
		} else if member.Key == "" {
			member.Key = "column_" + strconv.Itoa(i)
		}
		if format == config.W3C && field == "-" {
			member.Value = value.Null
		}
		members = append(members, member)
	}
	return value.Object(members)
}
