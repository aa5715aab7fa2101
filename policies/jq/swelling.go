package jq

import (
	"regexp"
	"strings"
)

// swelling estimates, for the builtins that take a string apart in one instruction, what gojq will spend on it.
var swelling = map[string]func(text, pattern string) (bytes, steps int){
	"explode/0": perByte, "indices/1": perByte, "index/1": perByte, "rindex/1": perByte,
	"split/1": func(text, separator string) (int, int) { return 2 * gojqValueBytes * strings.Count(text, separator), 0 },
	"fromjson/0": func(text, _ string) (int, int) {
		const mapBytes = 300
		return mapBytes*strings.Count(text, "{") + gojqValueBytes*(strings.Count(text, ",")+strings.Count(text, "[")), 0
	},
	"match/2": perMatch, "capture/2": perMatch, "scan/1": perMatch, "scan/2": perMatch, "splits/1": perMatch, "splits/2": perMatch,
	"split/2": perMatch, "gsub/2": perMatch, "gsub/3": perMatch, "sub/3": perMatch,
}

func perByte(text, _ string) (bytes, steps int) { return gojqValueBytes / 2 * len(text), 0 }

// perMatch allows for gojq counting the characters before each match anew.
func perMatch(text, pattern string) (bytes, steps int) {
	const matchBytes, charactersPerStep, enoughToExceed = 400, 200, 1 << 20
	re, err := regexp.Compile(pattern)
	if err != nil {
		return 0, 0
	}
	matches := len(re.FindAllStringIndex(text, enoughToExceed))
	return matches * matchBytes, matches * (len(text) / charactersPerStep)
}
