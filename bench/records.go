package main

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
	"unicode/utf16"
	"unicode/utf8"
)

// draw is what a generator makes its next record from.
type draw struct {
	*rand.Rand
	id int
	at time.Time
}

// seeded turns a function that appends one record into a workload's generator.
func seeded(record func(d *draw, dst []byte) []byte) func() func([]byte) []byte {
	return func() func([]byte) []byte {
		d := &draw{Rand: rand.New(rand.NewPCG(1, 0)), at: start}
		return func(dst []byte) []byte {
			d.id, d.at = d.id+1, d.at.Add(13*time.Millisecond)
			return record(d, dst)
		}
	}
}

func (d *draw) pick(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d *draw) time() string { return d.at.Format("2006-01-02T15:04:05.000Z") }

// amount has two decimals at most, and is below limit.
func (d *draw) amount(limit int) float64 { return float64(d.IntN(100*limit)) / 100 }

// vocabulary has made-up words.
var vocabulary = func() (words []string) {
	syllables := strings.Fields("ka lo mi ren tu sha vo ne dar pi el gu ost fa zi bro")
	for i := range 4096 {
		words = append(words, syllables[i%16]+syllables[i/16%16]+syllables[i/256])
	}
	return words
}()

// words favours the start of the vocabulary, as prose does.
func (d *draw) words(count int) string {
	words := make([]string, count)
	for i := range words {
		words[i] = vocabulary[d.IntN(1+d.IntN(1+d.IntN(len(vocabulary))))]
	}
	return strings.Join(words, " ")
}

func accessLog(d *draw, dst []byte) []byte {
	return fmt.Appendf(dst, `10.%d.%d.%d - - [%s] "%s /products/%d?page=%d HTTP/1.1" %d %d "-" `+
		`"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36"`,
		d.IntN(16), d.IntN(256), d.IntN(256), d.at.Format("02/Jan/2006:15:04:05 -0700"), d.pick("GET", "GET", "GET", "POST"),
		d.IntN(50_000), d.IntN(9), []int{200, 200, 200, 304, 404, 500}[d.IntN(6)], d.IntN(90_000), 90+d.IntN(60))
}

func reading(d *draw, dst []byte) []byte {
	return fmt.Appendf(dst, `{"at":%d,"sensor":"s-%d","value":%v,"ok":%t}`, d.at.UnixMilli(), d.IntN(5000), d.amount(100), d.IntN(50) > 0)
}

// document is half prose and half small objects.
func document(d *draw, dst []byte) []byte {
	dst = fmt.Appendf(dst, `{"id":%d,"ts":"%s","title":"%s","body":"`, d.id, d.time(), d.words(6))
	for range 60 + d.IntN(60) {
		dst = append(append(dst, d.words(75)...), `.\n`...)
	}
	dst = append(dst, `","spans":[`...)
	for range 600 + d.IntN(600) {
		dst = fmt.Appendf(dst, `{"from":%d,"length":%d,"label":"%s","score":%v},`, d.IntN(50_000), d.IntN(40), d.words(1), d.amount(1))
	}
	return append(dst[:len(dst)-1], "]}"...)
}

// ticket has its keys in any order, white space between tokens, and only ASCII.
func ticket(d *draw, dst []byte) []byte {
	members := [][2]string{
		{"id", fmt.Sprint(d.id)},
		{"ts", escaped(d.time())},
		{"customer", escaped(d.pick("Zoë", "José", "Łukasz", "Ayşe", "美咲", "Sam") + " " + d.words(1))},
		{"city", escaped(d.pick("München", "São Paulo", "İstanbul", "東京", "Москва", "Leeds"))},
		{"subject", escaped(d.pick("Größe", "délai", "注文", "возврат", `"urgent"`) + " " + d.words(4) + d.pick("", " 🙂", " 📦"))},
		{"url", escaped(fmt.Sprintf("https://example.com/tickets/%d", d.IntN(100_000)))},
		{"state", escaped(d.pick("open", "waiting", "closed"))},
		{"priority", fmt.Sprint(d.IntN(5))},
		{"amount", fmt.Sprint(d.amount(500))},
		{"paid", d.pick("true", "false", "null")},
		{"agent", fmt.Sprintf(`{ "id": %d, "team": %s }`, d.IntN(300), escaped(d.pick("Büro", "café", "web")))},
		{"trace", fmt.Sprintf(`"%016x"`, d.Uint64())},
	}
	d.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	dst = append(dst, '{')
	for _, member := range members {
		dst = fmt.Appendf(dst, `%s"%s"%s%s,`, d.pick(" ", "  ", "\t"), member[0], d.pick(": ", " : "), member[1])
	}
	return append(dst[:len(dst)-1], " }"...)
}

// escaped quotes text as the most wary of JSON writers do.
func escaped(text string) string {
	out := []byte{'"'}
	for _, unit := range utf16.Encode([]rune(text)) {
		switch {
		case unit >= utf8.RuneSelf:
			out = fmt.Appendf(out, `\u%04x`, unit)
		case unit == '"', unit == '/':
			out = append(out, '\\', byte(unit))
		default:
			out = append(out, byte(unit))
		}
	}
	return string(append(out, '"'))
}

// sparseEvent has about eight of 300 optional keys.
func sparseEvent(d *draw, dst []byte) []byte {
	const keys, longestGap = 300, 72
	dst = fmt.Appendf(dst, `{"id":%d,"ts":"%s"`, d.id, d.time())
	for key := d.IntN(longestGap / 2); key < keys; key += 1 + d.IntN(longestGap) {
		switch key % 3 {
		case 0:
			dst = fmt.Appendf(dst, `,"s%d":"%s"`, key/3, d.words(1))
		case 1:
			dst = fmt.Appendf(dst, `,"n%d":%d`, key/3, d.IntN(10_000))
		default:
			dst = fmt.Appendf(dst, `,"r%d":%v`, key/3, d.amount(100))
		}
	}
	return append(dst, '}')
}

func tenantCall(d *draw, dst []byte) []byte {
	return fmt.Appendf(dst, `{"id":%d,"ts":"%s","tenant":"t-%d","user":%d,"action":"%s","resource":"/files/%d","ms":%v,"note":"%s"}`,
		d.id, d.time(), d.IntN(500), d.IntN(100_000), d.pick("read", "read", "write", "share", "delete"), d.IntN(1_000_000), d.amount(900), d.words(5))
}

func signup(d *draw, dst []byte) []byte {
	dst = fmt.Appendf(dst, `{"id":%d,"created":"%s","seen":%d,"email":"%s.%s@%s","first":"%s","last":"%s","nick":%s,"password":"%016x",`,
		d.id, d.at.Format(time.RFC3339), d.at.Unix()+d.Int64N(1e7), d.pick("Info", "SALES", "me"), d.words(1), d.pick("Example.com", "example.org", "MAIL.example.net"),
		d.words(1), d.words(1), d.pick("null", `"`+d.words(1)+`"`), d.Uint64())
	dst = fmt.Appendf(dst, `"agent":"%s/%d.0","tags":"%s","labels":{"app_name":"%s","app_tier":"%s","zone":"z%d"},"usage":{"api":%d,"disk":%d,"mail":%d},"cart":[`,
		d.pick("Mozilla", "Mozilla", "Mozilla", "Mobile Safari", "SearchBot", "web-crawler"), d.IntN(20), strings.ReplaceAll(d.words(1+d.IntN(4)), " ", ","),
		d.words(1), d.pick("free", "pro"), d.IntN(9), d.IntN(1000), d.IntN(1000), d.IntN(1000))
	for range 1 + d.IntN(4) {
		dst = fmt.Appendf(dst, `{"sku":"SKU-%d","qty":%d,"cents":%d},`, d.IntN(5000), 1+d.IntN(4), d.IntN(20_000))
	}
	return append(dst[:len(dst)-1], "]}"...)
}
