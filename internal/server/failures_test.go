package server

import "testing"

func TestCausesLeaveOutValues(t *testing.T) {
	for text, want := range map[string]string{
		`column v2 (long): "a \"b\"... c" is not a number`:        `column v2 (long): … is not a number`,
		`column v2 (long): "cut in an escape\... is not a number`: `column v2 (long): … is not a number`,
		`{"a":{"b":[1,... has nothing for any column`:             `… has nothing for any column`,
		`cannot multiply: number (-2.5) and null`:                 `cannot multiply: number (…) and null`,
	} {
		if got := quoted.ReplaceAllString(text, "…"); got != want {
			t.Errorf("%s gave %s", text, got)
		}
	}
}
