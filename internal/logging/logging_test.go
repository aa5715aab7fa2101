package logging

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
)

func TestTextStaysText(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\x7f\r\n12:00:00 INFO  forged"
	for _, isTerminal := range []bool{true, false} {
		var out strings.Builder
		New(&out, isTerminal, zap.InfoLevel).With(zap.String("file", hostile)).Warn(hostile, zap.Error(errors.New(hostile)))
		if strings.ContainsAny(out.String(), "\x1b\u009b\u202e\x7f\r") || strings.Contains(out.String(), "\n12:00") {
			t.Errorf("logged %q", out.String())
		}
		var entry struct{ File string }
		if err := json.Unmarshal([]byte(out.String()), &entry); !isTerminal && (err != nil || entry.File != hostile) {
			t.Errorf("%q read back as %q: %v", out.String(), entry.File, err)
		}
	}
}

func TestRepeatedWarningsAreThrottled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := New(&out, true, zap.InfoLevel)
		for i := range 10 {
			log.With(zap.String("source", "a")).Warn("slow", zap.Int("try", i))
			log.Info("committed")
			log.Debug("hidden")
		}
		log.With(zap.String("source", "b")).Warn("slow")
		time.Sleep(period)
		log.With(zap.String("source", "a")).Warn("slow")
		for words, want := range map[string]int{"WARN  slow  source=a  try=": burst, "committed": 10, "hidden": 0, "source=b": 1, "source=a  repeats_left_out=7\n": 1} {
			if got := strings.Count(out.String(), words); got != want {
				t.Errorf("%q is there %d times, want %d:\n%s", words, got, want, out.String())
			}
		}
	})
}
