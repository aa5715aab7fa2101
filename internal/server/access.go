package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"streamer/internal/config"
)

// right is what a request needs: a role if the config has tokens, and otherwise to come from somewhere.
type right struct {
	role    string
	without audience
}

// audience is who has a right while the config has no tokens.
type audience int

const (
	nobody audience = iota
	thisMachine
	anyone
)

var (
	seeCounts = right{config.Viewer, anyone}
	// seeData covers whatever may quote a record or the config: errors, partitions, evolved columns and jq too.
	seeData     = right{config.Viewer, thisMachine}
	runJQ       = right{config.Admin, thisMachine}
	sendRecords = right{config.Ingestor, nobody}
	runJobs     = right{config.Admin, nobody}
)

func (c *call) may(needs right) bool { return c.allowed(needs) == nil }

func (c *call) allowed(needs right) error {
	if len(c.config.Tokens) > 0 {
		switch token := c.token(); {
		case token == nil:
			return refuse(http.StatusUnauthorized, "send one of the config's tokens, as Authorization: Bearer TOKEN")
		case !token.May(needs.role):
			return refuse(http.StatusForbidden, "this needs a token with role: %s", needs.role)
		default:
			return nil
		}
	}
	switch {
	case needs.without == nobody:
		return refuse(http.StatusForbidden, "nothing can be changed over HTTP until the config has tokens; add one with role: %s", needs.role)
	case needs.without == thisMachine && !isLocal(c.Request):
		return refuse(http.StatusForbidden, "until the config has tokens, records are shown only on streamer's own machine, at localhost; add one with role: %s", needs.role)
	default:
		return nil
	}
}

// token takes the same time whichever matches.
func (c *call) token() (found *config.Token) {
	scheme, given, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	presented := sha256.Sum256([]byte(given))
	for _, token := range c.config.Tokens {
		if known := sha256.Sum256([]byte(token.Token)); subtle.ConstantTimeCompare(presented[:], known[:]) == 1 && strings.EqualFold(scheme, "Bearer") {
			found = token
		}
	}
	return found
}

// isLocal reports whether someone on this machine meant to send the request. A loopback peer alone does not say so: it may be
// a proxy, or a browser that shows another site's page, perhaps under a name that has been pointed at this machine.
func isLocal(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr)
	host := (&url.URL{Host: r.Host}).Hostname()
	address, _ := netip.ParseAddr(host)
	isProxied := slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip", "Via"}, func(name string) bool { return r.Header[name] != nil })
	return peer.Addr().IsLoopback() && (address.IsLoopback() || strings.EqualFold(host, "localhost")) && !isProxied &&
		slices.Contains([]string{"", "none", "same-origin"}, r.Header.Get("Sec-Fetch-Site")) &&
		slices.Contains([]string{"", "http://" + r.Host, "https://" + r.Host}, r.Header.Get("Origin"))
}
