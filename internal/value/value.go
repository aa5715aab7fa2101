// Package value holds JSON values as views over a record's bytes, and the
// scanner that validates and indexes a record in one pass.
package value

import (
	"encoding/binary"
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

// A Value's tag is its Kind and these flags.
const (
	kindMask = 7
	// flagTrue is on true.
	flagTrue = 1 << 3
	// flagShaped is on an object whose last member is followed by its Shape.
	flagShaped = flagTrue
	// flagScanned is on a container made by the scanner.
	flagScanned = 1 << 4
	// flagCompact is on one of those with no white space; its source text follows its last child.
	flagCompact = 1 << 5
	// flagDistinct is on an object that is known to have each key once.
	flagDistinct = 1 << 6
	// flagTime is on a string that is followed by the time that it spells.
	flagTime = 1 << 7
	tagBits  = 8
)

// Value is an immutable JSON value; the zero Value is null. It borrows its
// text and children, and is valid for as long as they are.
//
// It is two words, so that it and a Member stay in registers.
type Value struct {
	// ptr is to text, []Value or []Member; or it is one of the markers.
	ptr unsafe.Pointer
	// n is a length above a tag; or, with a marker, the number itself.
	n uint64
}

// markers has an address for integers, and the next for floats. The outer bytes
// keep an empty string at the end of a neighbouring variable from looking like one.
var markers [4]byte

// IsInt reports whether v holds an integer in binary.
func (v Value) IsInt() bool   { return v.ptr == unsafe.Pointer(&markers[1]) }
func (v Value) isFloat() bool { return v.ptr == unsafe.Pointer(&markers[2]) }

func (v Value) tag() uint8 {
	if uintptr(v.ptr)-uintptr(unsafe.Pointer(&markers[1])) < 2 {
		return uint8(KindNumber)
	}
	return uint8(v.n)
}

// has reports whether v's tag has these bits within mask. A number in binary has none.
func (v Value) has(mask, bits uint8) bool {
	return uint8(v.n)&mask == bits && uintptr(v.ptr)-uintptr(unsafe.Pointer(&markers[1])) >= 2
}

func (v Value) length() uint64 { return v.n >> tagBits }

func tagged(ptr unsafe.Pointer, length int, kind Kind) Value {
	return Value{ptr, uint64(length)<<tagBits | uint64(kind)}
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
		return Value{n: uint64(KindBool) | flagTrue}
	}
	return Value{n: uint64(KindBool)}
}

// Int returns an integer.
func Int(i int64) Value { return Value{unsafe.Pointer(&markers[1]), uint64(i)} }

// Float returns a floating-point number.
func Float(f float64) Value { return Value{unsafe.Pointer(&markers[2]), math.Float64bits(f)} }

// Digits returns a number that keeps its text, which must be a JSON number.
func Digits(s string) Value { return tagged(unsafe.Pointer(unsafe.StringData(s)), len(s), KindNumber) }

// String returns a string.
func String(s string) Value { return tagged(unsafe.Pointer(unsafe.StringData(s)), len(s), KindString) }

// Time returns a string that remembers the microseconds that it spells. text must have room for eight more bytes.
func Time(text []byte, micros int64) Value {
	binary.LittleEndian.PutUint64(text[len(text):len(text)+8], uint64(micros))
	return tagged(unsafe.Pointer(unsafe.SliceData(text)), len(text), KindString|flagTime)
}

// AsTime returns the microseconds of a value made by Time.
func (v Value) AsTime() (micros int64, ok bool) {
	if !v.has(flagTime, flagTime) {
		return 0, false
	}
	return int64(binary.LittleEndian.Uint64(unsafe.Slice((*byte)(v.ptr), v.length()+8)[v.length():])), true
}

// Array returns an array that borrows items.
func Array(items []Value) Value {
	return tagged(unsafe.Pointer(unsafe.SliceData(items)), len(items), KindArray)
}

// Object returns an object that borrows members.
func Object(members []Member) Value {
	return tagged(unsafe.Pointer(unsafe.SliceData(members)), len(members), KindObject)
}

// Distinct is Object for members that are known to have different keys, which makes them quicker to find.
func Distinct(members []Member) Value {
	v := Object(members)
	return Value{v.ptr, v.n | flagDistinct}
}

// View returns b as a string without copying. b must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Kind returns the JSON type.
func (v Value) Kind() Kind { return Kind(v.tag() & kindMask) }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.has(0xff, uint8(KindNull)) }

// Truthy reports whether v is neither null nor false.
func (v Value) Truthy() bool { return v.tag() > uint8(KindBool) }

// Str returns the text of a string.
func (v Value) Str() string {
	if !v.has(kindMask, uint8(KindString)) {
		return ""
	}
	return v.text()
}

// Spelling returns the text of a string, or of a number that is held as text.
func (v Value) Spelling() string {
	if !v.has(kindMask&^1, uint8(KindNumber)) { // the two kinds differ in the lowest bit
		return ""
	}
	return v.text()
}

func (v Value) text() string { return unsafe.String((*byte)(v.ptr), v.length()) }

// Items returns the elements of an array.
func (v Value) Items() []Value {
	if !v.has(kindMask, uint8(KindArray)) {
		return nil
	}
	return unsafe.Slice((*Value)(v.ptr), v.length())
}

// Members returns the members of an object as written, duplicates included.
func (v Value) Members() []Member {
	if !v.has(kindMask, uint8(KindObject)) {
		return nil
	}
	return unsafe.Slice((*Member)(v.ptr), v.length())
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
func (v Value) Scanned() bool { return v.tag()&flagScanned != 0 }

// source returns the text that a container was scanned from, if that text has no white space.
func (v Value) source() (string, bool) {
	switch {
	case v.tag()&flagCompact == 0:
		return "", false
	case v.Kind() == KindArray:
		return unsafe.Slice((*Value)(v.ptr), v.length()+1)[v.length()].text(), true
	default:
		return unsafe.Slice((*Member)(v.ptr), v.length()+1)[v.length()].Key, true
	}
}
