package logging

import (
	"slices"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/simplelru"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// A warning is written this often in a period. The first of the next period says how many were left out.
const (
	burst  = 3
	period = time.Minute
)

// throttled holds back repeated warnings. Two are the same if their messages and text fields are; errors and numbers may differ.
type throttled struct {
	zapcore.Core
	subject string
	*repeats
}

type repeats struct {
	mu sync.Mutex
	// seen has a *repeat for each recent warning.
	seen *lru.LRU
}

type repeat struct {
	since time.Time
	count int
}

func throttle(core zapcore.Core) zapcore.Core {
	const remembered = 1000
	seen, _ := lru.NewLRU(remembered, nil) // which refuses only a size below 1
	return &throttled{Core: core, repeats: &repeats{seen: seen}}
}

func (t *throttled) With(fields []zapcore.Field) zapcore.Core {
	return &throttled{t.Core.With(fields), t.subject + subjectOf(fields), t.repeats}
}

func subjectOf(fields []zapcore.Field) (subject string) {
	for _, field := range fields {
		if field.Type == zapcore.StringType || field.Type == zapcore.StringerType {
			subject += "\x00" + textOf(field)
		}
	}
	return subject
}

func (t *throttled) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	return checkLevel(t, entry, checked)
}

func (t *throttled) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	if entry.Level == zapcore.WarnLevel {
		admitted, left := t.admit(entry.Message+t.subject+subjectOf(fields), entry.Time)
		if !admitted {
			return nil
		} else if left > 0 {
			fields = append(slices.Clip(fields), zap.Int("repeats_left_out", left))
		}
	}
	return t.Core.Write(entry, fields)
}

func (r *repeats) admit(key string, now time.Time) (admitted bool, leftOut int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	found, _ := r.seen.Get(key)
	if last, known := found.(*repeat); known && now.Sub(last.since) < period {
		last.count++
		return last.count <= burst, 0
	} else if known {
		leftOut = max(last.count-burst, 0)
	}
	r.seen.Add(key, &repeat{since: now, count: 1})
	return true, leftOut
}
