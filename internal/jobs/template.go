package jobs

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"streamer/internal/config"
	"streamer/internal/database"
	"streamer/internal/table"
	"streamer/internal/value"
	"streamer/policies"
	"streamer/policies/jq"
)

// template is a path or an address with jq in it: \(...), or a bare $window.start, $file.name or $params.day.
type template []templatePart

type templatePart struct {
	// text is the jq, if expr is set.
	text string
	expr *jq.Expr
}

var (
	bareVariable  = regexp.MustCompile(`\$(?:window|file|params)\.\w+`)
	interpolation = regexp.MustCompile(`\\\(|` + bareVariable.String())
)

func parseTemplate(plan *policies.Plan, text string, pos config.Pos) (parts template, _ error) {
	for at := interpolation.FindStringIndex(text); at != nil; at = interpolation.FindStringIndex(text) {
		parts = append(parts, templatePart{text: text[:at[0]]})
		source, rest := text[at[0]:at[1]], text[at[1]:]
		expr, err := plan.Parse(config.JQ{Text: source, Pos: pos}, false)
		if source == `\(` { // which ends at the first bracket that leaves whole jq before it
			err = pos.Errorf(`\( has no ) to end it`)
			for end := 0; end < len(rest) && err != nil; end++ {
				if rest[end] == ')' {
					source = rest[:end]
					expr, err = plan.Parse(config.JQ{Text: source, Pos: pos}, false)
				}
			}
			rest = rest[min(len(source)+1, len(rest)):]
		}
		if err != nil {
			return nil, err
		}
		parts, text = append(parts, templatePart{source, expr}), rest
	}
	return append(parts, templatePart{text: text}), nil
}

// sample returns the text with a word in place of each expression.
func (t template) sample() (text string) {
	for _, part := range t {
		if part.expr != nil {
			part.text = "x"
		}
		text += part.text
	}
	return text
}

// render fills the template in. A value stays text: it cannot lead out of the folder, become a pattern, or change an address's host or query.
func (t template) render(machine *jq.Machine) (text string, _ error) {
	for _, part := range t {
		if part.expr == nil {
			text += part.text
			continue
		}
		v, err := machine.Compile(part.expr).Value(value.Null)
		if err != nil {
			return "", fmt.Errorf("%s: %w", part.text, err)
		}
		filled, err := scalarText(v)
		if err == nil {
			filled, err = escapeAfter(text, filled)
		}
		if text += filled; err != nil {
			return "", fmt.Errorf("%s %w", part.text, err)
		}
	}
	return text, nil
}

func scalarText(v value.Value) (string, error) {
	switch v.Kind() {
	case value.KindString:
		return v.Str(), nil
	case value.KindNumber, value.KindBool:
		return v.String(), nil
	default:
		return "", fmt.Errorf("is %s in this run, and text is needed", v.Kind())
	}
}

func escapeAfter(before, text string) (string, error) {
	_, address, isURL := strings.Cut(before, "://")
	switch {
	case isURL && strings.Contains(address, "?"):
		return url.QueryEscape(text), nil
	case isURL && !strings.Contains(address, "/"):
		return "", errors.New("stands in an address's host; only its path and query can vary")
	case slices.Contains(strings.Split(before[strings.LastIndexByte(before, '/')+1:]+text, "/"), ".."),
		text == "." || text == "", strings.ContainsAny(text, "*?[]{}\\\x00"), strings.Contains(before+text, "://") && !isURL,
		before == "" && (strings.HasPrefix(text, "/") || strings.HasPrefix(text, "~") || database.IsAddress(text)):
		return "", errors.New("would lead elsewhere, or be a pattern; a value in a path may not be empty, absolute, or hold .. or any of *?[]{}\\")
	case isURL:
		return (&url.URL{Path: text}).EscapedPath(), nil
	default:
		return text, nil
	}
}

// sqlToken matches what a variable may not stand in, and else a variable.
var sqlToken = regexp.MustCompile(`(?s)'[^']*'|"[^"]*"|` + "`[^`]*`" + `|--[^\n]*|/\*.*?\*/|` + bareVariable.String())

// bind makes a parameter of each variable in a SQL query.
func bind(db *database.DB, query string, variables []value.Member) (statement string, arguments []any, err error) {
	statement = sqlToken.ReplaceAllStringFunc(query, func(token string) string {
		if token[0] != '$' {
			if token[0] == '\'' && bareVariable.MatchString(token) {
				err = fmt.Errorf("%s is in quotes, where it is only text; take them away", bareVariable.FindString(token))
			}
			return token
		}
		name, key, _ := strings.Cut(token, ".")
		text, textErr := scalarText(value.Object(variables).Get(name).Get(key))
		if textErr != nil {
			err = fmt.Errorf("%s %w", token, textErr)
		}
		arguments = append(arguments, db.Argument(text, name == "$window" || token == "$file.modified"))
		return db.Parameter(len(arguments))
	})
	return statement, arguments, err
}

func timeValue(t time.Time) value.Value {
	if t.IsZero() {
		return value.Null
	}
	return value.String(string(table.AppendDatetime(nil, t.UnixMicro())))
}

// variables returns what a run's steps see. folder is where its file is, with a slash at the end.
func variables(job *config.Job, run *Run, folder string) (_ []value.Member, err error) {
	texts := map[string]string{}
	for _, param := range job.Params {
		if param.Default != nil {
			texts[param.Name] = *param.Default
		}
	}
	maps.Copy(texts, run.Params)
	params := make([]value.Member, len(texts))
	for i, name := range slices.Sorted(maps.Keys(texts)) {
		params[i].Key = name
		if params[i].Value, err = job.Param(name).Value(texts[name]); err != nil {
			return nil, err
		}
	}
	var window, file value.Value
	if w := run.Window; w != nil {
		window = value.Object([]value.Member{{Key: "start", Value: timeValue(w.Start)}, {Key: "end", Value: timeValue(w.End)}})
	}
	if f := run.File; f != nil {
		file = value.Object([]value.Member{
			{Key: "path", Value: value.String(folder + f.Key)}, {Key: "key", Value: value.String(f.Key)}, {Key: "name", Value: value.String(path.Base(f.Key))},
			{Key: "event", Value: value.String(f.Kind)}, {Key: "size", Value: value.Int(f.Size)}, {Key: "modified", Value: timeValue(f.Modified)},
		})
	}
	return []value.Member{{Key: "$window", Value: window}, {Key: "$file", Value: file}, {Key: "$params", Value: value.Object(params)}}, nil
}
