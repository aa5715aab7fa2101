package jq

import (
	"errors"
	"net/url"
	"path"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru"
	"github.com/ua-parser/uap-go/uaparser"

	"streamer/internal/value"
)

func parseURL(m *Machine, in value.Value, _ []value.Value) (value.Value, error) {
	if !isText(in) {
		return value.Null, needText("parse_url", in)
	}
	u, err := url.Parse(in.Str())
	if errors.As(err, new(url.EscapeError)) {
		u, err = url.Parse(escapeStrayPercents(in.Str()))
	}
	if err != nil {
		return value.Null, cannotApply("parse_url", in, errors.Unwrap(err).Error())
	}
	params, err := m.queryParameters(u.RawQuery)
	port := value.Null
	if number, err := strconv.ParseInt(u.Port(), 10, 64); err == nil {
		port = value.Int(number)
	}
	decodedPath := readable(u.Path, u.EscapedPath())
	return m.object(
		value.Member{Key: "scheme", Value: textOrNull(m.adopt(u.Scheme))},
		value.Member{Key: "user", Value: textOrNull(m.adopt(readable(u.User.Username(), url.PathEscape(u.User.Username()))))},
		value.Member{Key: "host", Value: textOrNull(m.adopt(strings.ToLower(readable(u.Hostname(), url.PathEscape(u.Hostname())))))},
		value.Member{Key: "port", Value: port},
		value.Member{Key: "path", Value: textOrNull(m.adopt(decodedPath + u.Opaque))},
		value.Member{Key: "extension", Value: textOrNull(strings.TrimPrefix(path.Ext(decodedPath), "."))},
		value.Member{Key: "query", Value: textOrNull(u.RawQuery)},
		value.Member{Key: "params", Value: params},
		value.Member{Key: "fragment", Value: textOrNull(m.adopt(readable(u.Fragment, u.EscapedFragment())))},
	), err
}

// escapeStrayPercents mends a % that starts no escape, as browsers allow. The query is left as it is.
func escapeStrayPercents(address string) string {
	var mended strings.Builder
	inQuery, inFragment := false, false
	for i := range len(address) {
		inFragment = inFragment || address[i] == '#'
		inQuery = !inFragment && (inQuery || address[i] == '?')
		if mended.WriteByte(address[i]); address[i] == '%' && !inQuery {
			if _, err := url.PathUnescape(address[i:min(i+3, len(address))]); err != nil {
				mended.WriteString("25")
			}
		}
	}
	return mended.String()
}

// readable keeps the escapes of what would not be UTF-8 without them.
func readable(decoded, escaped string) string {
	if utf8.ValidString(decoded) {
		return decoded
	}
	return escaped
}

// queryParameters is not url.ParseQuery, which drops a pair that has a semicolon or a stray %.
func (m *Machine) queryParameters(query string) (value.Value, error) {
	count := strings.Count(query, "&") + 1
	if err := m.reserve(count * memberBytes); err != nil {
		return value.Null, err
	}
	unescaped := func(text string) string {
		if decoded, err := url.QueryUnescape(text); err == nil {
			return m.adopt(readable(decoded, text))
		}
		return text
	}
	members := m.Arena.Members(count)[:0]
	for pair := range strings.SplitSeq(query, "&") {
		if key, text, _ := strings.Cut(pair, "="); pair != "" {
			members = append(members, value.Member{Key: unescaped(key), Value: value.String(unescaped(text))})
		}
	}
	return m.gathered(members), nil
}

// agentParser has over a thousand regular expressions, which a new agent takes milliseconds to pass through.
type agentParser struct {
	rules *uaparser.Parser
	// known has results by agent. They own their memory, and are shared by every Machine.
	known *lru.Cache
}

var agents = sync.OnceValues(func() (p agentParser, err error) {
	const mostKnown = 16_384
	if p.rules, err = uaparser.New(uaparser.WithCacheSize(1)); err == nil {
		p.known, err = lru.New(mostKnown)
	}
	return p, err
})

func parseUserAgent(m *Machine, in value.Value, _ []value.Value) (value.Value, error) {
	const longestRead, steps = 512, 100
	if !isText(in) {
		return value.Null, needText("parse_user_agent", in)
	}
	parser, err := agents()
	if err != nil {
		return value.Null, err
	}
	agent := in.Str()[:min(len(in.Str()), longestRead)]
	known, _ := parser.known.Get(agent)
	result, ok := known.(value.Value)
	if !ok {
		agent = strings.Clone(agent)
		result = parser.parse(strings.ToValidUTF8(agent, ""))
		parser.known.Add(agent, result)
	}
	return result, m.spend(steps)
}

func (p agentParser) parse(agent string) value.Value {
	browser, system, device := p.rules.ParseUserAgent(agent), p.rules.ParseOs(agent), p.rules.ParseDevice(agent)
	member := func(key, text string) value.Member {
		if text == "Other" {
			text = ""
		}
		return value.Member{Key: key, Value: textOrNull(text)}
	}
	return value.Distinct([]value.Member{
		member("name", browser.Family), member("version", browser.ToVersionString()),
		member("os", system.Family), member("os_version", system.ToVersionString()),
		member("device", device.Family), member("brand", device.Brand), member("model", device.Model),
	})
}
