package lookup

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/oschwald/maxminddb-golang/v2"

	"streamer/internal/value"
)

// database is a MaxMind DB file. It is held in memory, not mapped, so that its file may be overwritten.
type database struct {
	content []byte
	reader  *maxminddb.Reader
}

func (b *Builder) readDatabase(file File) error {
	if b.snapshot.database != nil {
		return errors.New("several files match; name one mmdb file")
	} else if file.Size > b.room {
		return ErrTooLarge
	}
	content := bytes.NewBuffer(make([]byte, 0, max(file.Size, 0)+bytes.MinRead))
	if size, err := content.ReadFrom(io.LimitReader(file, b.room+1)); err != nil {
		return err
	} else if size > b.room {
		return ErrTooLarge
	}
	reader, err := maxminddb.OpenBytes(content.Bytes())
	if err != nil {
		return fmt.Errorf("%s is not a whole mmdb file; if it is an archive, unpack it: %w", file.Name, err)
	}
	b.snapshot.database = &database{content.Bytes(), reader}
	return nil
}

// decode fills record with an address's data, if there is any. A nil database has none.
func (d *database) decode(address value.Value, record any) (result maxminddb.Result, found bool, _ error) {
	ip, ok := parseAddress(address)
	switch {
	case !ok && !isBlank(address):
		return result, false, fmt.Errorf("%s is not an IP address", address.Preview())
	case !ok, d == nil, ip.Is6() && d.reader.Metadata.IPVersion == 4:
		return result, false, nil
	}
	result = d.reader.Lookup(ip)
	return result, result.Found(), result.Decode(record)
}

// record returns an address's data as the file has it.
func (d *database) record(address value.Value, scanner *value.Scanner) (value.Value, error) {
	var record any
	if _, found, err := d.decode(address, &record); err != nil || !found {
		return value.Null, err
	}
	text, err := json.Marshal(record)
	if err != nil {
		return value.Null, err
	}
	return scanner.Parse(scanner.Arena.Text(text))
}

// place is the part of a City, Country or ASN record that geoip gives.
type place struct {
	Continent    area   `maxminddb:"continent"`
	Country      area   `maxminddb:"country"`
	Subdivisions []area `maxminddb:"subdivisions"`
	City         area   `maxminddb:"city"`
	Postal       area   `maxminddb:"postal"`
	Location     struct {
		Latitude  *float64 `maxminddb:"latitude"`
		Longitude *float64 `maxminddb:"longitude"`
		TimeZone  string   `maxminddb:"time_zone"`
	} `maxminddb:"location"`
	ASN          uint32 `maxminddb:"autonomous_system_number"`
	Organization string `maxminddb:"autonomous_system_organization"`
}

type area struct {
	Code    string `maxminddb:"code"`
	ISOCode string `maxminddb:"iso_code"`
	Names   struct {
		English string `maxminddb:"en"`
	} `maxminddb:"names"`
}

// Locate gives what an mmdb snapshot knows of an address's place and network as one flat object, or null.
func (f *Finder) Locate(s *Snapshot, address value.Value) (value.Value, error) {
	var p place
	result, found, err := s.database.decode(address, &p)
	if err != nil && found {
		return value.Null, fmt.Errorf("the record is not laid out as a City, Country or ASN database's; read it with lookup(%q; ADDRESS): %w", s.settings.Name, err)
	} else if !found {
		return value.Null, err
	}
	const mostMembers = 13
	members, region := f.scanner.Arena.Members(mostMembers)[:0], append(p.Subdivisions, area{})[0]
	for _, field := range [...]struct{ key, text string }{
		{"continent", p.Continent.Names.English}, {"country_code", p.Country.ISOCode}, {"country", p.Country.Names.English},
		{"region_code", region.ISOCode}, {"region", region.Names.English}, {"city", p.City.Names.English}, {"postal_code", p.Postal.Code},
		{"timezone", p.Location.TimeZone}, {"organization", p.Organization}, {"network", result.Prefix().String()},
	} {
		if field.text != "" {
			members = append(members, value.Member{Key: field.key, Value: value.String(field.text)})
		}
	}
	if at := p.Location; at.Latitude != nil && at.Longitude != nil {
		members = append(members, value.Member{Key: "latitude", Value: value.Float(*at.Latitude)}, value.Member{Key: "longitude", Value: value.Float(*at.Longitude)})
	}
	if p.ASN != 0 {
		members = append(members, value.Member{Key: "asn", Value: value.Int(int64(p.ASN))})
	}
	return value.Distinct(members), nil
}
