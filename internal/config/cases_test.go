package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadCases(t *testing.T, text string) ([]*Case, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "t.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return LoadCases(path)
}

func TestCasesReadDataAsJSONWould(t *testing.T) {
	cases, err := loadCases(t, `
- name: n
  records:
    - &first {big: 123456789012345678901234567890, cents: 19.90, zip: 007, no: no, at: 2027-01-02, text: "1", v: "${HOME}", t: true, n: ~}
    - {<<: *first, big: [1e3]}
    - null
  failures: []`)
	if err != nil {
		t.Fatal(err)
	}
	const same = `"cents":19.90,"zip":"007","no":"no","at":"2027-01-02","text":"1","v":"${HOME}","t":true,"n":null`
	for i, want := range []string{`{"big":123456789012345678901234567890,` + same + `}`, `{` + same + `,"big":[1e3]}`, "null"} {
		if got := cases[0].Messages[i].Value.Value.String(); got != want {
			t.Errorf("got %s\nwant %s", got, want)
		}
	}
}

func TestFaultyCases(t *testing.T) {
	for text, want := range map[string]string{
		"": "there is no case",
		"- {name: n, records: [1], expected: {}}":             `t.yaml:1: unknown key "expected" in a case; did you mean "expect"?`,
		"- {name: n, records: [1]}":                           "a case needs expect",
		"- {name: n, failures: []}":                           "a case needs either records",
		"- {name: n, records: [1], expect: {a: 3}}":           "write each row as",
		"- {name: n, messages: [{key: k}], failures: []}":     "a message needs either a value",
		"- {name: n, records: [&a [*a, *a]], failures: []}":   "aliases expand",
		"- {name: n, records: [1], now: today, failures: []}": "is not a time",
	} {
		if _, err := loadCases(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
