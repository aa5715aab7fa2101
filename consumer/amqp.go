package consumer

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/google/uuid"

	"streamer/internal/format"
)

// decodeAMQPHeaders turns the properties that AMQP and HTTPS producers set into text.
//
// Event Hubs passes them on encoded and does not say so, and short text can look
// encoded: "abc" is also a 16-bit number. All headers of a message have one
// producer, so mode auto decodes them if one is well-formed and cannot be text.
func decodeAMQPHeaders(headers []format.Header, mode string) {
	surelyEncoded := func(h format.Header) bool {
		_, ok := amqpText(h.Value)
		return ok && (!utf8.Valid(h.Value) || bytes.ContainsFunc(h.Value, unicode.IsControl))
	}
	// The service adds its own x-opt- headers, encoded, also to a Kafka producer's messages.
	fromService := func(h format.Header) bool { return strings.HasPrefix(h.Key, "x-opt-") }
	encoded := mode == "amqp" || slices.ContainsFunc(headers, func(h format.Header) bool { return !fromService(h) && surelyEncoded(h) })
	for i, h := range headers {
		if text, ok := amqpText(h.Value); ok && mode != "text" && (encoded || surelyEncoded(h)) {
			headers[i].Value = text
		}
	}
}

// amqpText decodes exactly one AMQP primitive. Null is nil, and binary stays as it is.
func amqpText(b []byte) (text []byte, ok bool) {
	if len(b) == 0 {
		return nil, false
	}
	code, data := b[0], b[1:]
	switch code {
	case 0xa0, 0xa1, 0xa3:
		return data[min(1, len(data)):], len(data) >= 1 && int(data[0]) == len(data)-1
	case 0xb0, 0xb1, 0xb3:
		return data[min(4, len(data)):], len(data) >= 4 && int(binary.BigEndian.Uint32(data)) == len(data)-4
	}
	// The upper half of a code gives its width: 4 is none, 5 one byte, and so on up to 9.
	if code < 0x40 || code > 0x9f || len(data) != 1<<(code>>4-4)>>1 {
		return nil, false
	}
	var unsigned uint64
	for _, c := range data {
		unsigned = unsigned<<8 | uint64(c)
	}
	switch code {
	case 0x40:
		return nil, true
	case 0x41, 0x42, 0x56:
		return strconv.AppendBool(nil, code == 0x41 || unsigned == 1), true
	case 0x43, 0x44, 0x50, 0x52, 0x53, 0x60, 0x70, 0x80:
		return strconv.AppendUint(nil, unsigned, 10), true
	case 0x51, 0x54, 0x55, 0x61, 0x71, 0x81:
		unused := 64 - 8*len(data)
		return strconv.AppendInt(nil, int64(unsigned<<unused)>>unused, 10), true
	case 0x72:
		return strconv.AppendFloat(nil, float64(math.Float32frombits(uint32(unsigned))), 'g', -1, 32), true
	case 0x82:
		return strconv.AppendFloat(nil, math.Float64frombits(unsigned), 'g', -1, 64), true
	case 0x83:
		return time.UnixMilli(int64(unsigned)).UTC().AppendFormat(nil, "2006-01-02T15:04:05.000000Z"), true
	case 0x98:
		return []byte(uuid.UUID(data).String()), true
	default:
		return nil, false
	}
}
