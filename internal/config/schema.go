package config

import (
	"cmp"
	"encoding"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"streamer/internal/table"
)

// schema is the part of JSON Schema, draft 7, that describes a config.
type schema struct {
	Draft       string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []string           `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Minimum     *int               `json:"minimum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Required    []string           `json:"required,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	// Others is false, or a *schema.
	Others any       `json:"additionalProperties,omitempty"`
	AnyOf  []*schema `json:"anyOf,omitempty"`
}

// JSONSchema describes config files to editors. It follows the decoder, so it takes whatever loads, and
// refuses unknown keys and values of the wrong form. It cannot see what spans settings.
func JSONSchema() []byte {
	root := describe(reflect.TypeFor[Config](), "")
	root.Draft, root.Title = "http://json-schema.org/draft-07/schema#", "streamer config"
	text, _ := json.MarshalIndent(root, "", " ") // its types all marshal
	return append(text, '\n')
}

// The decoder takes null for any setting, as if it were absent.
func ofType(names ...string) *schema { return &schema{Type: append(names, "null")} }

func either(options ...*schema) *schema { return &schema{AnyOf: options} }

// matching also takes text with a variable, of which nothing more can be known.
func matching(pattern string, otherTypes ...string) *schema {
	s := ofType(append(otherTypes, "string")...)
	s.Pattern = strings.TrimPrefix(pattern+`|\$\{`, "|")
	return s
}

func atLeast(least int, s *schema) *schema {
	s.Minimum = &least
	return s
}

// oneOf offers some words, and takes them in any case. It also takes what the further patterns match.
func oneOf(words []string, patterns ...string) *schema {
	for _, word := range words {
		patterns = append(patterns, anyCase(word))
	}
	return either(&schema{Enum: words}, matching("^("+strings.Join(patterns, "|")+")$"))
}

// anyCase spells a pattern out, since JSON Schema's have no flags.
func anyCase(word string) string {
	var pattern strings.Builder
	for _, r := range word {
		switch {
		case unicode.IsLetter(r):
			pattern.WriteString("[" + string(r) + string(unicode.ToUpper(r)) + "]")
		case r == '-':
			pattern.WriteString("[-_]")
		default:
			pattern.WriteString(regexp.QuoteMeta(string(r)))
		}
	}
	return pattern.String()
}

func describe(t reflect.Type, tag reflect.StructTag) *schema {
	if words := strings.Fields(tag.Get("oneof")); len(words) > 0 {
		return oneOf(words)
	}
	if s := describeScalar(t); s != nil {
		return s
	}
	switch {
	case t.Kind() == reflect.Pointer:
		return describe(t.Elem(), tag)
	case t.Kind() == reflect.Struct:
		return describeMapping(t, tag)
	case strings.HasSuffix(tag.Get("yaml"), ",named"):
		s := ofType("object")
		s.Others = describe(t.Elem(), "")
		return s
	default:
		item := describe(t.Elem(), "")
		return either(&schema{Type: []string{"array"}, Items: item}, item)
	}
}

// describeScalar returns nil for a list or a mapping.
func describeScalar(t reflect.Type) *schema {
	switch reflect.New(t).Interface().(type) {
	case *bool:
		return matching("^("+anyCase("true")+"|"+anyCase("false")+"|"+anyCase("yes")+"|"+anyCase("no")+"|"+anyCase("on")+"|"+anyCase("off")+"|[yYnN])$", "boolean")
	case *Count:
		return atLeast(1, matching(`^\+?[0-9_]+$`, "integer"))
	case *Position:
		return atLeast(0, matching(`^[0-9]+$`, "integer"))
	case *Size:
		return atLeast(1, matching(`^[0-9.]+ *([kKmMgGtTpPeE][iI]?)?[bB]? *$`, "number"))
	case *Duration:
		return matching(`[0-9].*[^0-9.]|:`)
	case *Start:
		return either(&schema{Enum: []string{"earliest", "latest"}}, matching(`[0-9]{4}`, "integer"))
	case *table.Type:
		names := slices.DeleteFunc(table.TypeNames(), func(name string) bool { return name == "decimal" })
		types := oneOf(names, anyCase("decimal")+` *\( *[0-9]+ *(, *[0-9]+ *)?\)`)
		types.AnyOf[0].Enum = append(types.AnyOf[0].Enum, "decimal(18,2)")
		return types
	case *JQ, encoding.TextUnmarshaler:
	default:
		if kind := t.Kind(); kind == reflect.Pointer || kind == reflect.Struct || kind == reflect.Slice {
			return nil
		}
	}
	return ofType("string", "number", "boolean")
}

func describeMapping(t reflect.Type, tag reflect.StructTag) *schema {
	mapping := ofType("object")
	mapping.Properties, mapping.Others = map[string]*schema{}, false
	var withShort *schema
	for _, s := range settingsOf(t) {
		property := describe(s.Type, s.Tag)
		if s.option == "short" {
			if tag.Get("schema") == "format" {
				property = oneOf(slices.Concat(formatNames(), slices.Sorted(maps.Keys(formatAliases))))
			}
			withShort = either(new(*property), mapping)
		}
		if s.Tag.Get("schema") == "required" {
			mapping.Required = append(mapping.Required, s.key)
		}
		property.Description, mapping.Properties[s.key] = s.Tag.Get("help"), property
	}
	return cmp.Or(withShort, mapping)
}
