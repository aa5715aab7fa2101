// Package logging makes the process's log: lines for people on a terminal, and JSON otherwise.
package logging

import (
	"fmt"
	"io"
	"strings"
	"unicode"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// New returns a log that writes each entry to out in one call.
func New(out io.Writer, isTerminal bool, level zapcore.Level) *zap.Logger {
	if isTerminal {
		return zap.New(throttle(&console{LevelEnabler: level, out: out}))
	}
	settings := zap.NewProductionEncoderConfig()
	settings.EncodeTime, settings.EncodeDuration = zapcore.ISO8601TimeEncoder, zapcore.StringDurationEncoder
	return zap.New(throttle(zapcore.NewCore(zapcore.NewJSONEncoder(settings), zapcore.AddSync(inertJSON{out}), level)))
}

// inertJSON also escapes the characters that JSON allows and a terminal would act on, since logs end up on one.
type inertJSON struct{ io.Writer }

func (w inertJSON) Write(line []byte) (int, error) {
	var text strings.Builder
	for _, r := range string(line) {
		if r != '\n' && unicode.In(r, unicode.Cc, unicode.Bidi_Control) {
			fmt.Fprintf(&text, `\u%04x`, r)
		} else {
			text.WriteRune(r)
		}
	}
	_, err := io.WriteString(w.Writer, text.String())
	return len(line), err
}
