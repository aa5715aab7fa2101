package config

import (
	"fmt"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Error is a fault in a config, or in how a command was called. Nothing has been read or written.
type Error struct {
	Pos     Pos
	Message string
}

func (e *Error) Error() string {
	switch {
	case e.Pos.File == "":
		return e.Message
	case e.Pos.Line == 0:
		return e.Pos.File + ": " + e.Message
	default:
		return fmt.Sprintf("%s:%d: %s", e.Pos.File, e.Pos.Line, e.Message)
	}
}

// Pos is a line of a file.
type Pos struct {
	File string `json:"-"` // so that settings can be compared by their JSON
	Line int    `json:"-"`
}

// Errorf returns an *Error at p.
func (p Pos) Errorf(format string, args ...any) error {
	return &Error{Pos: p, Message: fmt.Sprintf(format, args...)}
}

// Errorf returns an *Error that has no place in a file.
func Errorf(format string, args ...any) error { return Pos{}.Errorf(format, args...) }

// Place is where a mapping and each of its keys stand.
type Place struct {
	Pos
	keys map[string]Pos
}

// At returns the position of a key, or of the mapping if it lacks the key.
func (p Place) At(key string) Pos {
	if pos, ok := p.keys[key]; ok {
		return pos
	}
	return p.Pos
}

// Suggest returns the end of a message about an unknown name: the nearest valid one, or all of them.
func Suggest(name string, valid []string) string {
	if nearest := Nearest(name, valid); nearest != "" {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	if len(valid) == 0 {
		return "there are none"
	}
	return "expected one of: " + strings.Join(valid, ", ")
}

// Nearest returns the valid name that name is most likely a slip for, or "".
func Nearest(name string, valid []string) (nearest string) {
	least := max(2, len(name)/3) + 1
	for _, candidate := range valid {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(candidate)); d < least {
			nearest, least = candidate, d
		}
	}
	return nearest
}
