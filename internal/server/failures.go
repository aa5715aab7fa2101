package server

import (
	"cmp"
	"context"
	"encoding/base64"
	"regexp"
	"slices"
	"unicode/utf8"

	"streamer/internal/query"
	"streamer/internal/table"
	"streamer/internal/value"
)

// failures is the newest rows of _failures, by cause.
type failures struct {
	Total    int64               `json:"total"`
	Examined int                 `json:"examined"`
	Groups   list[*failureGroup] `json:"groups"`
	// Ungrouped counts the examined rows whose causes did not fit in the list.
	Ungrouped int `json:"ungrouped"`
}

type failureGroup struct {
	cause
	Count    int           `json:"count"`
	Examples list[failure] `json:"examples"`
}

type cause struct {
	Source string `json:"source,omitempty"`
	Stage  string `json:"stage"`
	Target string `json:"target,omitempty"`
	Policy string `json:"policy,omitempty"`
	// Cause is the error without the values that it quotes.
	Cause string `json:"cause"`
}

type failure struct {
	Time          string `json:"time"`
	Origin        string `json:"origin"`
	Error         string `json:"error"`
	Payload       string `json:"payload,omitempty"`
	PayloadBase64 string `json:"payload_base64,omitempty"`
}

// quoted finds what differs between errors of one cause: JSON values, perhaps cut short, and numbers.
var quoted = regexp.MustCompile(`\{.*(\}|\.\.\.)|\[.*(\]|\.\.\.)|"(\\.|[^"\\])*"|".*\.\.\.|'.'|-?\b\d[\d.]*\b`)

func groupFailures(ctx context.Context, c *call) (*failures, error) {
	const examined = 1000
	t, err := query.Find(c.lake.Journal.State(), table.Failures)
	if err != nil {
		return nil, err
	}
	rows, err := query.Newest(ctx, c.lake, t, t.Schema.Stored().Fields, examined)
	if err != nil {
		return nil, err
	}
	found := &failures{Total: t.Rows}
	err = eachRow(rows, found.add)
	found.sort()
	return found, err
}

func (f *failures) add(row value.Value) {
	const mostGroups, mostExamples = 50, 3
	text := func(key string) string { return shorten(row.Get(key).Str()) }
	why := cause{text("source"), text("stage"), text("target"), text("policy"), quoted.ReplaceAllString(text("error"), "…")}
	at := slices.IndexFunc(f.Groups, func(g *failureGroup) bool { return g.cause == why })
	if f.Examined++; at < 0 && len(f.Groups) == mostGroups {
		f.Ungrouped++
		return
	} else if at < 0 {
		at, f.Groups = len(f.Groups), append(f.Groups, &failureGroup{cause: why})
	}
	group := f.Groups[at]
	if group.Count++; group.Count > mostExamples {
		return
	}
	example := failure{Time: text(table.IngestedAt), Origin: text("origin"), Error: text("error")}
	if payload, _ := base64.StdEncoding.DecodeString(row.Get("payload").Str()); utf8.Valid(payload) {
		example.Payload = shorten(string(payload))
	} else {
		example.PayloadBase64 = text("payload")
	}
	group.Examples = append(group.Examples, example)
}

// sort puts the most frequent cause first.
func (f *failures) sort() {
	slices.SortStableFunc(f.Groups, func(a, b *failureGroup) int { return cmp.Compare(b.Count, a.Count) })
}
