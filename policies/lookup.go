package policies

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"streamer/internal/config"
	"streamer/internal/format"
	"streamer/internal/value"
)

// Lookups is one snapshot of each lookup, by name.
type Lookups map[string]*lookup

// LoadLookups reads the config's lookups.
func LoadLookups(c *config.Config) (Lookups, error) {
	all := Lookups{}
	var errs []error
	for _, l := range c.Lookups {
		loaded, err := loadLookup(l, c.Limits)
		all[l.Name], errs = loaded, append(errs, err)
	}
	return all, errors.Join(errs...)
}

// WithLookups returns a plan that differs from p only in its lookups' data.
func (p *Plan) WithLookups(lookups Lookups) *Plan {
	with := *p
	with.lookups = lookups
	return &with
}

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
	if err = l.read(file, limits); errors.As(err, new(*format.HeaderError)) {
		err = l.errorf(1, "no header row has the match column %q; add a header, or correct match", l.Match)
	}
	if _, placed := errors.AsType[*config.Error](err); err != nil && !placed {
		err = c.At("file").Errorf("lookup %s: %v", c.Name, err)
	}
	return l, err
}

func (l *lookup) errorf(line int, message string, args ...any) error {
	return config.Pos{File: l.File, Line: line}.Errorf("lookup %s: %s", l.Name, fmt.Sprintf(message, args...))
}

func (l *lookup) read(content io.Reader, limits config.Limits) error {
	codec, err := format.NewCodec(config.Reading{Encoding: l.Encoding}, limits)
	if err != nil {
		return err
	}
	columns := &format.Columns{Known: append([]string{l.Match}, l.Fields...)}
	file, decoder := codec.Open(content, format.FileOptions{Name: l.File, Columns: columns}), codec.NewDecoder()
	defer file.Close()
	for seen := map[string]bool{}; ; {
		layout, messages, err := file.Next()
		if errors.Is(err, io.EOF) {
			if i := slices.IndexFunc(l.Fields, func(field string) bool { return !seen[field] }); i >= 0 && len(l.matches) > 0 {
				return l.At("fields").Errorf("lookup %s: no record has the field %q", l.Name, l.Fields[i])
			}
			return nil
		} else if err != nil {
			return err
		}
		_, isCSV := config.Separators[layout.Format]
		for i := range messages {
			records, err := decoder.Decode(&messages[i], layout, columns, false)
			for n := 0; err == nil && n < len(records); n++ {
				err = l.add(records[n], isCSV, seen)
			}
			if err != nil {
				return l.errorf(int(messages[i].Line), "%v", err)
			}
		}
	}
}

// add keeps a copy of a record, and notes which of the config's fields it has.
func (l *lookup) add(record value.Value, trim bool, seen map[string]bool) error {
	members := slices.DeleteFunc(record.Members(), func(m value.Member) bool {
		return len(l.Fields) > 0 && m.Key != l.Match && !slices.Contains(l.Fields, m.Key)
	})
	for i, m := range members {
		if trim {
			members[i].Value = value.String(strings.TrimSpace(m.Value.Str()))
		}
		if len(seen) <= len(l.Fields) && len(l.Fields) > 0 {
			seen[strings.Clone(m.Key)] = true
		}
	}
	kept := l.arena.Copy(value.Object(members))
	matched, has := kept.Lookup(l.Match)
	key, ok := keyText(matched, nil)
	switch found := l.matches[key]; {
	case !has || !ok && !matched.IsNull():
		return fmt.Errorf("each record must be an object whose %q is text or a number", l.Match)
	case !ok:
	case len(found) == 0:
		l.matches[key] = append(l.arena.Values(1)[:0], kept)
	case len(found) < int(l.MaxMatches):
		l.matches[key] = append(found, kept)
	}
	return nil
}
