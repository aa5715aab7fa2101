package logging

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap/zapcore"

	"streamer/internal/output"
)

// console writes "15:04:05 WARN  message  key=value", with an error indented below, where no line of it can pass for an entry.
type console struct {
	zapcore.LevelEnabler
	out    io.Writer
	fields []zapcore.Field
}

func (c *console) With(fields []zapcore.Field) zapcore.Core {
	return &console{c.LevelEnabler, c.out, slices.Concat(c.fields, fields)}
}

func (c *console) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checkLevel(c, entry, checked)
}

func checkLevel(core zapcore.Core, entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if !core.Enabled(entry.Level) {
		return checked
	}
	return checked.AddCore(entry, core)
}

func (*console) Sync() error { return nil }

func (c *console) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	var line, below strings.Builder
	fmt.Fprintf(&line, "%s %-5s %s", entry.Time.Format("15:04:05"), entry.Level.CapitalString(), output.Printable(entry.Message))
	for _, field := range slices.Concat(c.fields, fields) {
		switch text := textOf(field); {
		case field.Type == zapcore.SkipType:
		case field.Type == zapcore.ErrorType:
			for part := range strings.SplitSeq(text, "\n") {
				below.WriteString("\n               " + output.Printable(part))
			}
		case text == "" || strings.ContainsAny(text, ` "=`) || output.Printable(text) != text:
			line.WriteString("  " + field.Key + "=" + strconv.Quote(text))
		default:
			line.WriteString("  " + field.Key + "=" + text)
		}
	}
	_, err := io.WriteString(c.out, line.String()+below.String()+"\n")
	return err
}

func textOf(field zapcore.Field) string {
	encoded := zapcore.NewMapObjectEncoder()
	field.AddTo(encoded)
	return fmt.Sprint(encoded.Fields[field.Key])
}
