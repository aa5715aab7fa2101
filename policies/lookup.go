package policies

import (
	"fmt"

	"streamer/internal/config"
	"streamer/internal/value"
	"streamer/policies/jq"
	"streamer/policies/lookup"
)

// Lookups is one snapshot of each lookup, by name.
type Lookups map[string]*lookup.Snapshot

// WithLookups returns a plan that differs from p only in its lookups' data.
func (p *Plan) WithLookups(lookups Lookups) *Plan {
	with := *p
	with.lookups = lookups
	return &with
}

// Lookups returns the plan's snapshots. The map must not be changed.
func (p *Plan) Lookups() Lookups { return p.lookups }

// Size is the memory that the snapshots hold.
func (l Lookups) Size() (bytes int64) {
	for _, snapshot := range l {
		bytes += snapshot.Size()
	}
	return bytes
}

func (p *Plan) serveLookups(m *jq.Machine) {
	finder := lookup.NewFinder(m.Arena)
	m.Lookup = func(name string, key value.Value) (value.Value, error) {
		snapshot, err := p.snapshot(name)
		if err != nil {
			return value.Null, err
		}
		return finder.Find(snapshot, key)
	}
	m.Locate = func(name string, address value.Value) (value.Value, error) {
		if settings := p.config.Lookup(name); settings != nil && !settings.IsMMDB() {
			return value.Null, fmt.Errorf("geoip needs an mmdb file, and lookup %q is not one; use lookup(%[1]q; ADDRESS), or set format: mmdb", name)
		} else if settings != nil && address.IsNull() { // as when the call is checked, before any data is loaded
			return value.Null, nil
		}
		snapshot, err := p.snapshot(name)
		if err != nil {
			return value.Null, err
		}
		return finder.Locate(snapshot, address)
	}
}

func (p *Plan) snapshot(name string) (*lookup.Snapshot, error) {
	if snapshot := p.lookups[name]; snapshot != nil {
		return snapshot, nil
	} else if p.config.Lookup(name) != nil {
		return nil, fmt.Errorf("BUG: lookup %s was not loaded", name)
	}
	return nil, p.noSuchLookup(name)
}

func (p *Plan) noSuchLookup(name string) error {
	return fmt.Errorf("no lookup %q; %s", name, config.Suggest(name, p.config.LookupNames()))
}
