package table

import (
	"fmt"
	"strconv"
	"strings"

	"streamer/internal/value"
)

const nullFolder = "__HIVE_DEFAULT_PARTITION__"

// MaxFolderName is the longest name that common file systems give a folder.
const MaxFolderName = 255

// CanPartition reports whether every reader agrees on the text of this type's values.
func (t Type) CanPartition() bool { return t.Kind != Real && t.Kind != Dynamic && t.Kind != Binary }

// PartitionText returns a value as a Delta log spells it. Null is empty.
func (c *Column) PartitionText(row int, scanner *value.Scanner) string {
	if c.Type.Kind == Timespan && c.Present[row] != 0 {
		return strconv.FormatInt(c.Ints[row], 10)
	}
	v, _ := c.Value(row, scanner)
	if v.IsNull() || v.Kind() == value.KindString {
		return v.Str()
	}
	return v.String()
}

// AppendPartitionText is the inverse of PartitionText.
func (c *Column) AppendPartitionText(text string) error {
	if text == "" {
		c.AppendNull()
		return nil
	}
	if c.Type.Kind == Timespan {
		text += "us"
	}
	return new(Conversion).Append(c, value.String(text))
}

// AppendFolder appends the Hive folder name for a column's PartitionText.
func AppendFolder(dst []byte, column, text string) []byte {
	dst = append(appendEscaped(dst, column), '=')
	switch {
	case text == "":
		return append(dst, nullFolder...)
	case text == nullFolder, strings.EqualFold(text, "null"): // readers of folder names take these for null
		return append(fmt.Appendf(dst, "%%%02X", text[0]), text[1:]...)
	default:
		return appendEscaped(dst, text)
	}
}

func appendEscaped(dst []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c <= ' ' || c == 0x7f || strings.IndexByte(`"#%'*/:=?\{[]^<>|`, c) >= 0 {
			dst = fmt.Appendf(dst, "%%%02X", c)
		} else {
			dst = append(dst, c)
		}
	}
	return dst
}
