package table

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"
)

// clock is a time in microseconds since 1970: an instant if zoned, else what a wall clock shows.
type clock struct {
	micros int64
	zoned  bool
}

// ParseTime reads ISO 8601 or RFC 1123 text. Text with no zone is in UTC.
func ParseTime(text string) (time.Time, bool) {
	t, ok := parseClock(text)
	return time.UnixMicro(t.micros).UTC(), ok
}

// dayCache remembers the last day that was parsed, since a stream's times mostly share it.
type dayCache struct {
	text   [dateLength]byte
	micros int64
}

// parse is a short way for text such as 2006-01-02T15:04:05.000Z. What it refuses, parseClock decides.
func (d *dayCache) parse(text string) (micros int64, ok bool) {
	const seconds = len("2006-01-02T15:04:05")
	last := len(text) - 1
	if last < seconds || last >= datetimeLength || text[last] != 'Z' || text[10] != 'T' || text[13] != ':' || text[16] != ':' ||
		last > seconds && (text[seconds] != '.' || last == seconds+1) {
		return 0, false
	}
	if text[:dateLength] != string(d.text[:]) || d.text[0] == 0 {
		midnight, ok := parseISO(text[:dateLength])
		if !ok {
			return 0, false
		}
		d.text, d.micros = [dateLength]byte([]byte(text[:dateLength])), midnight.micros
	}
	// Each digit's byte becomes its value, and each colon's zero; whatever else was there becomes more than 9.
	clock := binary.LittleEndian.Uint64([]byte(text[11:seconds])) ^ 0x3030_3a30_303a_3030
	hour, minute, second := int64(clock&0xff*10+clock>>8&0xff), int64(clock>>24&0xff*10+clock>>32&0xff), int64(clock>>48&0xff*10+clock>>56)
	ok = (clock+0x7676_7676_7676_7676|clock)&0x8080_8080_8080_8080 == 0
	for i := seconds + 1; i < last; i++ {
		ok = ok && text[i]-'0' <= 9
		micros += int64(text[i]-'0') * microsOfDigit[i-seconds-1]
	}
	return d.micros + (hour*3600+minute*60+second)*microsPerSecond + micros, ok && hour < 24 && minute < 60 && second < 60
}

var microsOfDigit = [...]int64{100_000, 10_000, 1000, 100, 10, 1}

func parseClock(text string) (clock, bool) {
	if t, ok := parseISO(text); ok || !strings.Contains(text, " ") {
		return t, ok
	}
	return parseRFC1123(text)
}

// reader takes fields off the front of a text. After a mismatch it stays bad.
type reader struct {
	rest string
	bad  bool
}

// number reads exactly the given count of digits.
func (r *reader) number(digits, most int) (n int) {
	if len(r.rest) < digits {
		r.bad = true
		return 0
	}
	for i := range digits {
		digit := r.rest[i] - '0'
		r.bad = r.bad || digit > 9
		n = n*10 + int(digit)
	}
	r.rest, r.bad = r.rest[digits:], r.bad || n > most
	return n
}

func (r *reader) skip(c byte) bool {
	if r.rest == "" || r.rest[0] != c {
		return false
	}
	r.rest = r.rest[1:]
	return true
}

// continues reports whether another field follows, after a colon or directly.
func (r *reader) continues() bool { return r.skip(':') || r.rest != "" && r.rest[0]-'0' <= 9 }

func parseISO(text string) (clock, bool) {
	r := reader{rest: text}
	year := r.number(4, 9999)
	dashed := r.skip('-')
	month := r.number(2, 12)
	r.bad = r.bad || r.skip('-') != dashed
	day := r.number(2, 31)
	midnight := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if r.bad || month == 0 || day == 0 || day > 28 && midnight.Day() != day {
		return clock{}, false
	}
	if r.rest == "" {
		return clock{micros: midnight.UnixMicro()}, true
	}
	r.bad = !r.skip('T') && !r.skip(' ') && !r.skip('t')
	return r.timeOfDay(midnight)
}

// mailZones are the names that RFC 822 gives a fixed meaning.
var mailZones = strings.NewReplacer(" EST", " -05", " EDT", " -04", " CST", " -06", " CDT", " -05", " MST", " -07", " MDT", " -06", " PST", " -08", " PDT", " -07")

func parseRFC1123(text string) (clock, bool) {
	if weekday, rest, found := strings.Cut(text, ", "); found && len(weekday) == len("Mon") {
		text = rest
	}
	fields := strings.SplitN(text, " ", 4)
	if len(fields) < 4 {
		return clock{}, false
	}
	midnight, err := time.Parse("2 Jan 2006", strings.Join(fields[:3], " "))
	r := reader{rest: mailZones.Replace(fields[3]), bad: err != nil}
	return r.timeOfDay(midnight)
}

func (r *reader) timeOfDay(midnight time.Time) (clock, bool) {
	seconds, fraction := r.number(2, 23)*3600, 0
	r.skip(':')
	seconds += r.number(2, 59) * 60
	if r.continues() {
		seconds += r.number(2, 59)
		if r.skip('.') || r.skip(',') {
			digits, rest := cutDigits(r.rest)
			kept := min(len(digits), 6)
			fraction = r.number(kept, microsPerSecond) * int(powersOfTen[6-kept].low)
			r.rest, r.bad = rest, r.bad || kept == 0
		}
	}
	r.skip(' ')
	t := clock{zoned: r.rest != ""}
	if t.zoned && !isUTC(r.rest) {
		west := r.skip('-')
		r.bad = r.bad || !west && !r.skip('+')
		offset := r.number(2, 23) * 3600
		if r.continues() {
			offset += r.number(2, 59) * 60
		}
		if west {
			offset = -offset
		}
		seconds -= offset
		r.bad = r.bad || r.rest != ""
	}
	t.micros = midnight.UnixMicro() + int64(seconds)*microsPerSecond + int64(fraction)
	return t, !r.bad
}

func isUTC(zone string) bool {
	return zone == "Z" || zone == "z" || zone == "UTC" || zone == "GMT" || zone == "UT"
}

const (
	datetimeLength = len("2006-01-02T15:04:05.000000Z")
	dateLength     = len("2006-01-02")
)

// AppendDatetime appends the text that a datetime has inside jq. Its year must be 0 to 9999.
func AppendDatetime(dst []byte, micros int64) []byte {
	days := dayOf(micros)
	year, month, day := time.Unix(days*secondsPerDay, 0).UTC().Date()
	inDay := uint64(micros - days*microsPerDay)
	seconds, fraction := uint32(inDay/microsPerSecond), uint32(inDay%microsPerSecond)
	dst = slices.Grow(dst, datetimeLength)[:len(dst)+datetimeLength]
	text := dst[len(dst)-datetimeLength:]
	binary.LittleEndian.PutUint64(text, pair(uint32(year)/100)|pair(uint32(year)%100)<<16|'-'<<32|pair(uint32(month))<<40|'-'<<56)
	binary.LittleEndian.PutUint32(text[8:], uint32(pair(uint32(day)))|'T'<<16)
	binary.LittleEndian.PutUint64(text[11:], pair(seconds/3600)|':'<<16|pair(seconds/60%60)<<24|':'<<40|pair(seconds%60)<<48)
	binary.LittleEndian.PutUint64(text[19:], '.'|pair(fraction/10_000)<<8|pair(fraction/100%100)<<24|pair(fraction%100)<<40|'Z'<<56)
	return dst
}

// pair spells a number below 100 as two bytes, the first lowest.
func pair(n uint32) uint64 { return uint64(binary.LittleEndian.Uint16(pairs[n&127][:])) }

var pairs = func() (all [128][2]byte) {
	for n := range byte(100) {
		all[n] = [2]byte{'0' + n/10, '0' + n%10}
	}
	return all
}()
