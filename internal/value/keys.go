package value

import (
	"slices"
	"sync"
	"unique"
	"unsafe"
)

// names keeps the handles of Name alive, and so their text canonical.
var names sync.Map

// Name returns the one copy of a key that a config or a program names. Scanners give that copy too, so SameKey need not read it.
func Name(text string) string {
	handle := unique.Make(text)
	names.LoadOrStore(handle, nil)
	return handle.Value()
}

// SameKey is ==, with no call for two uses of one Name.
func SameKey(a, b string) bool {
	return len(a) == len(b) && (unsafe.StringData(a) == unsafe.StringData(b) || a == b)
}

// Key finds one key in many objects, which mostly have it in the same place. Name should come from the function Name.
type Key struct {
	Name string
	at   uint64
}

// AsBefore is the short way of In: it gives the value if it is where it last was, and else nil.
func (k *Key) AsBefore(object Value) *Value {
	if object.has(flagDistinct, flagDistinct) && k.at < object.n>>tagBits {
		if m := (*Member)(unsafe.Add(object.ptr, k.at*memberBytes)); unsafe.StringData(m.Key) == unsafe.StringData(k.Name) && len(m.Key) == len(k.Name) {
			return &m.Value
		}
	}
	return nil
}

const memberBytes = uint64(unsafe.Sizeof(Member{}))

// In is Get.
func (k *Key) In(object Value) Value {
	members := object.Members()
	if object.n&flagDistinct != 0 && k.at < uint64(len(members)) && SameKey(members[k.at].Key, k.Name) {
		return members[k.at].Value
	}
	for i := len(members) - 1; i >= 0; i-- {
		if SameKey(members[i].Key, k.Name) {
			k.at = uint64(i)
			return members[i].Value
		}
	}
	return Value{}
}

// Shape stands for different keys in a certain order. Objects of one Shape have the same keys, so nobody need compare them.
type Shape struct{ keys []string }

// NewShape returns nil if a key is repeated.
func NewShape(keys []string) *Shape {
	if len(slices.Compact(slices.Sorted(slices.Values(keys)))) < len(keys) {
		return nil
	}
	shape := new(Shape)
	for _, key := range keys {
		shape.keys = append(shape.keys, unique.Make(key).Value())
	}
	return shape
}

// Shaped returns an object and its members, whose values the caller must set.
func (a *Arena) Shaped(shape *Shape) (Value, []Member) {
	n := len(shape.keys)
	members := a.Members(n + 1)
	members[n].Value.ptr = unsafe.Pointer(shape)
	members = members[:n]
	for i, key := range shape.keys {
		members[i].Key = key
	}
	return tagged(unsafe.Pointer(unsafe.SliceData(members)), n, KindObject|flagDistinct|flagShaped), members
}

// Shape returns nil unless v is an object that is known to have one.
func (v Value) Shape() *Shape {
	if !v.has(kindMask|flagShaped, uint8(KindObject)|flagShaped) {
		return nil
	}
	return (*Shape)((*Member)(unsafe.Add(v.ptr, v.length()*memberBytes)).Value.ptr)
}
