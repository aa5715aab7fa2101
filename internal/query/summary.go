package query

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"streamer/internal/value"
	"streamer/policies/jq"
)

// Summary groups a query's results.
type Summary struct {
	By     []string
	Values []Aggregate
	// Latest, if set, has each group give its result that is greatest in these keys; of equals, the last read.
	Latest []string
	// DistinctBy, if set, first drops each result that repeats an earlier one in these keys. Alone, it gives the others as they are.
	DistinctBy []string
	// Memory bounds what is held at once. Past it, the rows are read again for each part of the groups.
	Memory int64

	// times, if set, is how many results the present one counts as.
	times *int64
}

// Aggregate is count, dcount, sum, min, max or avg of the values other than null. Of is nil to count results.
type Aggregate struct {
	Name, Function string
	Of             *jq.Expr
}

func (s *Summary) passesRows() bool {
	return len(s.By)+len(s.Values)+len(s.Latest) == 0 && len(s.DistinctBy) > 0
}

func (s *Summary) reads() (keys []string, whole bool) {
	keys, whole = slices.Concat(s.By, s.DistinctBy, s.Latest), len(s.Latest) > 0 || s.passesRows()
	for _, a := range s.Values {
		if a.Of != nil {
			more, all := a.Of.Reads()
			keys, whole = append(keys, more...), whole || all
		}
	}
	return keys, whole
}

// summarizer is one run of a Summary.
type summarizer struct {
	*Summary
	// scan gives the same results in the same order each time.
	scan     func(func(value.Value) error) error
	programs []*jq.Program
	seeds    [2]maphash.Seed
	// kept marks the results that DistinctBy leaves, and counted those that bring each dcount a new value.
	kept    bits
	counted []bits
	key     []byte
	// by and distinctBy find the keys of By and DistinctBy.
	by, distinctBy []value.Key
}

func finders(names []string) (keys []value.Key) {
	for _, name := range names {
		keys = append(keys, value.Key{Name: value.Name(name)})
	}
	return keys
}

// bits is a set of positions. It is all that a summary holds for each result.
type bits []uint64

func (b bits) has(at int) bool { return at/64 < len(b) && b[at/64]&(1<<(at%64)) != 0 }

func (b *bits) set(at int) {
	for at/64 >= len(*b) {
		*b = append(*b, 0)
	}
	(*b)[at/64] |= 1 << (at % 64)
}

func (s *Summary) run(machine *jq.Machine, scan func(func(value.Value) error) error, emit func(value.Value) error) (err error) {
	r := &summarizer{Summary: s, scan: scan, seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	r.by, r.distinctBy = finders(s.By), finders(s.DistinctBy)
	r.programs, r.counted = make([]*jq.Program, len(s.Values)), make([]bits, len(s.Values))
	if len(s.DistinctBy) > 0 {
		r.kept, err = r.firsts(func(result value.Value) (bool, error) { return true, r.setKey(result, r.distinctBy) })
	}
	if s.passesRows() && err == nil {
		return r.each(func(result value.Value, _ int) error { return emit(result) })
	}
	for i, a := range s.Values {
		if a.Of != nil {
			r.programs[i] = machine.Compile(a.Of)
		}
		if a.Function == "dcount" && err == nil {
			r.counted[i], err = r.firsts(func(result value.Value) (bool, error) {
				v, err := r.argument(i, result)
				if err == nil {
					err = cmp.Or(r.setKey(result, r.by), r.addToKey(v))
				}
				return !v.IsNull(), err
			})
		}
	}
	if err != nil {
		return err
	}
	return inParts(func(part hashPart) error { return r.group(part, emit) })
}

func (r *summarizer) each(use func(result value.Value, at int) error) error {
	at := -1
	return r.scan(func(result value.Value) error {
		if at++; r.kept != nil && !r.kept.has(at) {
			return nil
		}
		return use(result, at)
	})
}

var keyEncoder = value.Encoder{Sorted: true, Inexact: value.AsText}

// setKey makes the key of some of a result's values.
func (r *summarizer) setKey(result value.Value, keys []value.Key) (err error) {
	if len(keys) > 0 && result.Kind() != value.KindObject {
		return fmt.Errorf("grouping needs objects, and the expression gave %s", result.Preview())
	}
	r.key = r.key[:0]
	for i := 0; i < len(keys) && err == nil; i++ {
		err = r.addToKey(keys[i].In(result))
	}
	return err
}

// addToKey spells a string as its length and its bytes, which is quicker than JSON, and any other value as JSON and a comma.
func (r *summarizer) addToKey(v value.Value) (err error) {
	if v.Kind() == value.KindString {
		text := v.Str()
		r.key = append(binary.AppendUvarint(append(r.key, '"'), uint64(len(text))), text...)
		return nil
	}
	r.key, err = keyEncoder.Append(r.key, plainest(v))
	r.key = append(r.key, ',')
	return err
}

func (r *summarizer) argument(i int, result value.Value) (value.Value, error) {
	if r.programs[i] == nil {
		return value.Bool(true), nil
	}
	v, err := r.programs[i].Value(result)
	if err != nil {
		return v, fmt.Errorf("%s: %w", r.Values[i].Name, Explain(err, result))
	}
	return v, nil
}

// hashPart is the keys whose hashes end in some bits.
type hashPart struct{ mask, ending uint64 }

var errCrowded = errors.New("the keys do not fit in memory")

// inParts calls pass for all keys at once or, wherever that is crowded, for each quarter of them.
func inParts(pass func(hashPart) error) error {
	for parts := []hashPart{{}}; len(parts) > 0; parts = parts[1:] {
		part := parts[0]
		if err := pass(part); !errors.Is(err, errCrowded) && err != nil {
			return err
		} else if err != nil {
			for quarter := range uint64(4) {
				parts = append(parts, hashPart{part.mask<<2 | 3, part.ending + quarter*(part.mask+1)})
			}
		}
	}
	return nil
}

// firsts marks the first result of each key. Keys are told apart by 128 bits of hash.
func (r *summarizer) firsts(setKey func(value.Value) (counts bool, _ error)) (bits, error) {
	const bytesEach = 48
	found := bits{}
	err := inParts(func(part hashPart) error {
		seen := map[[2]uint64]struct{}{}
		return r.each(func(result value.Value, at int) error {
			if counts, err := setKey(result); err != nil || !counts {
				return err
			}
			hash := [2]uint64{maphash.Bytes(r.seeds[0], r.key), maphash.Bytes(r.seeds[1], r.key)}
			if _, repeats := seen[hash]; repeats || hash[0]&part.mask != part.ending {
				return nil
			} else if int64(len(seen))*bytesEach > r.Memory {
				return errCrowded
			}
			seen[hash] = struct{}{}
			found.set(at)
			return nil
		})
	})
	return found, err
}
