// Package value holds JSON values as views over a record's bytes, and the
// scanner that validates and indexes a record in one pass.
package value

import (
	"math"
	"unsafe"
)

// Kind is a JSON type. Kinds are declared in jq's sort order.
type Kind uint8

// The kinds of Value.
const (
	KindNull Kind = iota
	KindBool
	KindNumber
	KindString
	KindArray
	KindObject
)

// String returns the name that jq's type gives.
func (k Kind) String() string {
	return [...]string{"null", "boolean", "number", "string", "array", "object"}[k]
}

// form says how a Value of a given kind is held.
type form uint8

const (
	formPlain   form = iota // a number as its digits, or a container built by hand
	formInt                 // n is an int64
	formFloat               // n is a float64
	formScanned             // a container made by the scanner
	formCompact             // the same, with no white space; its source text follows its last child
)

// Value is an immutable JSON value; the zero Value is null. It borrows its
// text and children, and is valid for as long as they are.
type Value struct {
	ptr  unsafe.Pointer // text, []Value or []Member
	n    uint64         // a length, or the scalar itself
	kind Kind
	form form
}

// Member is one key of an object. Of members with equal keys the last counts.
type Member struct {
	Key   string
	Value Value
}

// Null is the JSON null.
var Null Value

// Bool returns true or false.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, n: 1}
	}
	return Value{kind: KindBool}
}

// Int returns an integer.
func Int(i int64) Value { return Value{kind: KindNumber, form: formInt, n: uint64(i)} }

// Float returns a floating-point number.
func Float(f float64) Value { return Value{kind: KindNumber, form: formFloat, n: math.Float64bits(f)} }

// Digits returns a number that keeps its text, which must be a JSON number.
func Digits(s string) Value {
	return Value{kind: KindNumber, ptr: unsafe.Pointer(unsafe.StringData(s)), n: uint64(len(s))}
}

// String returns a string.
func String(s string) Value {
	return Value{kind: KindString, ptr: unsafe.Pointer(unsafe.StringData(s)), n: uint64(len(s))}
}

// Array returns an array that borrows items.
func Array(items []Value) Value {
	return Value{kind: KindArray, ptr: unsafe.Pointer(unsafe.SliceData(items)), n: uint64(len(items))}
}

// Object returns an object that borrows members.
func Object(members []Member) Value {
	return Value{kind: KindObject, ptr: unsafe.Pointer(unsafe.SliceData(members)), n: uint64(len(members))}
}

// View returns b as a string without copying. b must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Kind returns the JSON type.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == KindNull }

// Truthy reports whether v is neither null nor false.
func (v Value) Truthy() bool { return v.kind > KindBool || v.n != 0 }

// Str returns the text of a string.
func (v Value) Str() string {
	if v.kind != KindString {
		return ""
	}
	return v.text()
}

func (v Value) text() string { return unsafe.String((*byte)(v.ptr), v.n) }

// Items returns the elements of an array.
func (v Value) Items() []Value {
	if v.kind != KindArray {
		return nil
	}
	return unsafe.Slice((*Value)(v.ptr), v.n)
}

// Members returns the members of an object as written, duplicates included.
func (v Value) Members() []Member {
	if v.kind != KindObject {
		return nil
	}
	return unsafe.Slice((*Member)(v.ptr), v.n)
}

// Lookup returns an object's value for key, and whether it has one.
func (v Value) Lookup(key string) (Value, bool) {
	members := v.Members()
	for i := len(members) - 1; i >= 0; i-- {
		if m := &members[i]; m.Key == key {
			return m.Value, true
		}
	}
	return Value{}, false
}

// Get returns an object's value for key, or null.
func (v Value) Get(key string) Value {
	found, _ := v.Lookup(key)
	return found
}

// Scanned reports whether v is a container that came from the scanner, so that
// encoding and scanning it again would give an equal value.
func (v Value) Scanned() bool { return v.form >= formScanned }

// source returns the text that a container was scanned from, if that text has no white space.
func (v Value) source() (string, bool) {
	switch {
	case v.form != formCompact:
		return "", false
	case v.kind == KindArray:
		return unsafe.Slice((*Value)(v.ptr), v.n+1)[v.n].text(), true
	default:
		return unsafe.Slice((*Member)(v.ptr), v.n+1)[v.n].Key, true
	}
}
