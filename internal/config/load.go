package config

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Load reads and validates the config at path. Its errors are of type *Error, possibly joined.
func Load(path string) (*Config, error) {
	text, err := read(path, "name your config with -c FILE, or get one from `streamer init` or `streamer demo`")
	if err != nil {
		return nil, err
	}
	return Parse(path, text, nil)
}

// Parse is Load for text that need not be at path yet. Variables overrule the environment's.
func Parse(path string, text []byte, variables map[string]string) (*Config, error) {
	c := &Config{path: path}
	if err := (&decoder{file: path, variables: variables}).documents(text, c, "the config"); err != nil {
		return nil, err
	}
	dir := filepath.Dir(path)
	seen := map[string]bool{filepath.Clean(path): true}
	for i := 0; i < len(c.Include); i++ { // an included file may add to the list
		files, err := c.included(c.Include[i])
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			if seen[file] {
				continue
			}
			seen[file] = true
			if err := decodeFile(file, c, "the config"); err != nil {
				return nil, err
			}
		}
	}
	c.fillDefaults()
	if err := c.validate(); err != nil {
		return nil, err
	}
	for _, path := range c.paths() {
		*path = resolve(dir, *path)
	}
	return c, nil
}

// included lists the files that one item of include names now.
func (c *Config) included(item string) (files []string, _ error) {
	folder, pattern := filepath.Split(resolve(filepath.Dir(c.path), item))
	names, err := fs.Glob(os.DirFS(filepath.Clean(folder)), pattern)
	if err != nil || len(names) == 0 && !strings.ContainsAny(pattern, "*?[") {
		return nil, c.At("include").Errorf("include: no file %s; give a file, or a pattern in its last part such as tables/*.yaml", item)
	}
	for _, name := range names {
		if !strings.HasPrefix(name, ".") || name == pattern {
			files = append(files, filepath.Join(folder, name))
		}
	}
	return files, nil
}

// Files lists the config's file, then those that its includes name now, and its schema files.
func (c *Config) Files() []string {
	files := []string{c.path}
	for _, item := range c.Include {
		included, _ := c.included(item) // a list that lacks a file has changed, which is all that a watcher needs
		files = append(files, included...)
	}
	for _, s := range c.Sources {
		files = append(files, s.Schema, s.Key.Schema)
	}
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// paths lists the settings that name files.
func (c *Config) paths() []*string {
	paths := slices.Concat(c.Serving.paths(), c.jobPaths(), []*string{&c.Lake})
	for _, s := range c.Sources {
		paths = append(paths, &s.Schema, &s.Key.Schema)
		if k := s.Kafka; k != nil {
			paths = append(paths, &k.TLS.CA, &k.TLS.Cert, &k.TLS.Key, &k.SASL.TokenFile)
		}
		if r := s.Registry; r != nil {
			paths = append(paths, &r.TLS.CA, &r.TLS.Cert, &r.TLS.Key)
		}
		if s.Files != nil {
			paths = append(paths, &s.Files.URL)
		}
	}
	for _, l := range c.Lookups {
		paths = append(paths, l.paths()...)
	}
	return paths
}

// IsURL tells an address from a path.
func IsURL(location string) bool { return strings.Contains(location, "://") }

func resolve(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return filepath.Join(home, path[2:])
	}
	if path == "" || IsURL(path) || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// maxFileSize is far above any config, and stops a data file given by mistake.
const maxFileSize = 16 * mebibyte

func read(path, ifMissing string) ([]byte, error) {
	file := Pos{File: path}
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, file.Errorf("no such file; %s", ifMissing)
	} else if err == nil && info.Size() > maxFileSize {
		return nil, file.Errorf("larger than %s, so it is not a config or a file of tests", Size(maxFileSize))
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, file.Errorf("%v", errors.Unwrap(err))
	}
	return text, nil
}

// decodeFile adds a file's content to what into points at. name is what messages call that.
func decodeFile(path string, into any, name string) error {
	text, err := read(path, "check the name")
	if err != nil {
		return err
	}
	return (&decoder{file: path}).documents(text, into, name)
}

func (d *decoder) documents(text []byte, into any, name string) error {
	for documents := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := documents.Decode(&document); errors.Is(err, io.EOF) {
			return errors.Join(d.errs...)
		} else if err != nil {
			return syntaxError(Pos{File: d.file}, text, err)
		}
		d.decode(document.Content[0], reflect.ValueOf(into).Elem(), name)
	}
}

var yamlErrorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// syntaxError adds the usual causes to the parser's words. It quotes no line, which might hold a secret.
func syntaxError(pos Pos, text []byte, err error) error {
	cause := err.Error()
	if m := yamlErrorLine.FindStringSubmatch(cause); m != nil {
		pos.Line, _ = strconv.Atoi(m[1])
		cause = m[2]
	}
	hint := "check the indentation here and just below, and put jq, cron and ${NAME} in quotes"
	switch {
	case strings.Contains(cause, "UTF-8"), strings.Contains(cause, "control characters"):
		hint = "save the file as UTF-8"
	case bytes.Contains(text, []byte("\n\t")), strings.Contains(cause, "tab character"):
		hint = "indent with spaces, not tabs"
	case strings.Contains(cause, "mapping values are not allowed"):
		hint = `a value that holds ": " needs quotes around it, as in query: '{id: .id}'; else check the indentation`
	case strings.Contains(cause, "unknown escape"):
		hint = "put text that holds a backslash in single quotes"
	}
	return pos.Errorf("not valid YAML: %s; %s", cause, hint)
}
