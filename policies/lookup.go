package policies

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

// lookup is a snapshot of reference data. It is immutable once loaded.
type lookup struct {
	*config.Lookup
	// matches has each key's objects in file order, up to MaxMatches.
	matches map[string][]value.Value
	arena   value.Arena
}

// keyText spells a key so that the number 7, or 7.0, matches the text "7".
func keyText(key value.Value, buf []byte) (string, bool) {
	switch n := key.Number(); {
	case key.Kind() == value.KindString:
		return key.Str(), true
	case n.Class == value.ClassInt:
		return value.View(strconv.AppendInt(buf, n.Int, 10)), true
	case n.Class == value.ClassFloat && !math.IsInf(n.Float, 0):
		return value.View(strconv.AppendFloat(buf, n.Float, 'f', -1, 64)), true
	case key.Kind() == value.KindBool, key.Kind() == value.KindNumber:
		return key.String(), true
	default:
		return "", false
	}
}

func (l *lookup) find(key value.Value, arena *value.Arena) (value.Value, error) {
	var found []value.Value
	if text, ok := keyText(key, arena.Bytes(24)[:0]); ok {
		found = l.matches[text]
	} else if !key.IsNull() {
		return value.Null, fmt.Errorf("a lookup's key cannot be an %s", key.Kind())
	}
	switch {
	case l.MaxMatches > 1:
		return value.Array(found), nil
	case len(found) > 0:
		return found[0], nil
	default:
		return value.Null, nil
	}
}

func loadLookup(c *config.Lookup, limits config.Limits) (*lookup, error) {
	file, err := os.Open(c.File)
	if err != nil {
		return nil, c.At("file").Errorf("lookup %s: %v; a relative path starts at the config file's folder", c.Name, err)
	}
	defer file.Close()
	l := &lookup{Lookup: c, matches: map[string][]value.Value{}}
	switch strings.ToLower(filepath.Ext(c.File)) {
	case ".csv", ".tsv":
		err = l.readCSV(file)
	case ".json", ".jsonl", ".ndjson":
		err = l.readJSON(file, limits)
	default:
		err = errors.New("name the file .csv, .tsv, .json, .jsonl or .ndjson, to say what it holds")
	}
	if _, placed := errors.AsType[*config.Error](err); err != nil && !placed {
		err = c.At("file").Errorf("lookup %s: %v", c.Name, err)
	}
	return l, err
}

func (l *lookup) errorf(line int, message string, args ...any) error {
	return config.Pos{File: l.File, Line: line}.Errorf("lookup %s: %s", l.Name, fmt.Sprintf(message, args...))
}

func (l *lookup) add(key string, members []value.Member) {
	if found := l.matches[key]; len(found) == 0 {
		l.matches[key] = append(l.arena.Values(1)[:0], value.Object(members))
	} else if len(found) < int(l.MaxMatches) {
		l.matches[key] = append(found, value.Object(members))
	}
}

func (l *lookup) readJSON(r io.Reader, limits config.Limits) error {
	splitter, scanner := format.NewSplitter(r, config.JSON, limits), value.Scanner{Arena: &l.arena, MaxDepth: int(limits.MaxDepth)}
	for {
		messages, err := splitter.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, m := range messages {
			record, err := scanner.Parse(value.View(m.Value))
			if m.Refused != nil {
				err = m.Refused
			}
			if err != nil {
				return l.errorf(int(m.Line), "%v", err)
			}
			matched, has := record.Lookup(l.Match)
			key, ok := keyText(matched, nil)
			if !has || !ok && !matched.IsNull() {
				return l.errorf(int(m.Line), "each record must be an object whose %q is text or a number", l.Match)
			}
			members := record.Members()
			if len(l.Fields) > 0 {
				members = slices.DeleteFunc(members, func(m value.Member) bool { return m.Key != l.Match && !slices.Contains(l.Fields, m.Key) })
			}
			if ok {
				l.add(key, members)
			}
		}
	}
}
