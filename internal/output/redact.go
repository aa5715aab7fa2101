package output

import (
	"encoding/json"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Redactor is a writer that hides secrets. Libraries quote URLs and requests in
// their errors, so all diagnostics pass through one. Each Write must be whole lines.
type Redactor struct {
	mu      sync.Mutex
	out     io.Writer
	secrets []string
}

// NewRedactor returns a Redactor that writes to out.
func NewRedactor(out io.Writer) *Redactor { return &Redactor{out: out} }

// Hide adds secrets, also as they would look inside JSON or a URL.
func (r *Redactor) Hide(secrets ...string) {
	const shortest = 4 // hiding less would give it away, by the words that it spoils
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, secret := range secrets {
		if len(secret) >= shortest {
			quoted, _ := json.Marshal(secret)
			r.secrets = append(r.secrets, secret, string(quoted[1:len(quoted)-1]), url.QueryEscape(secret),
				strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret))
		}
	}
	slices.SortFunc(r.secrets, func(a, b string) int { return len(b) - len(a) })
}

var credentials = regexp.MustCompile(`(?i)((?:\bsig|signature|security-token|AccountKey|SharedAccessKey|password|\bpwd)=)[^&;\s"\\]+|(://[^/@\s:]*:)[^@\s]+(@)`)

const hidden = "[hidden]"

// Clean returns text with its secrets hidden.
func (r *Redactor) Clean(text string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, secret := range r.secrets {
		text = strings.ReplaceAll(text, secret, hidden)
	}
	return credentials.ReplaceAllString(text, "${1}${2}"+hidden+"${3}")
}

func (r *Redactor) Write(p []byte) (int, error) {
	text := r.Clean(string(p))
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := io.WriteString(r.out, text)
	return len(p), err
}
