package consumer

import (
	"slices"
	"testing"

	"streamer/internal/format"
)

var encodedHeaders = map[string]string{
	"\xa1\x02hi":                           "hi",
	"\xb1\x00\x00\x00\x01x":                "x",
	"\x54\xfe":                             "-2",
	"\x70\xff\xff\xff\xff":                 "4294967295",
	"\x81\xff\xff\xff\xff\xff\xff\xff\x00": "-256",
	"\x82\x3f\xf8\x00\x00\x00\x00\x00\x00": "1.5",
	"\x83\x00\x00\x00\x00\x00\x00\x03\xe8": "1970-01-01T00:00:01.000000Z",
	"\x980123456789abcdef":                 "30313233-3435-3637-3839-616263646566",
}

func decoded(mode string, values ...string) (texts []string) {
	headers := make([]format.Header, len(values))
	for i, v := range values {
		headers[i].Value = []byte(v)
	}
	decodeAMQPHeaders(headers, mode)
	for _, h := range headers {
		texts = append(texts, string(h.Value))
	}
	return texts
}

func TestAMQPHeaders(t *testing.T) {
	for encoded, want := range encodedHeaders {
		if got := decoded("", encoded, "A"); !slices.Equal(got, []string{want, "true"}) {
			t.Errorf("%x: got %q, want %s", encoded, got, want)
		}
	}
	lookAlikes := []string{"A", "abc", "query", "P1", "\xa1\x05short of it"}
	if got := decoded("", lookAlikes...); !slices.Equal(got, lookAlikes) {
		t.Errorf("a Kafka producer's headers became %q", got)
	}
	if got := slices.Concat(decoded("amqp", "B"), decoded("text", "\x54\x01")); !slices.Equal(got, []string{"false", "\x54\x01"}) {
		t.Errorf("the explicit modes gave %q", got)
	}
}

func FuzzAMQP(f *testing.F) {
	for encoded := range encodedHeaders {
		f.Add([]byte(encoded))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		if _, ok := amqpText(b); ok {
			if _, longer := amqpText(append(slices.Clip(b), 0)); longer {
				t.Errorf("%x is one value, with a byte after it too", b)
			}
		}
	})
}
