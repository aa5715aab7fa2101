package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"streamer/internal/peers"
)

// asProgram makes the test binary act as streamer, for tests that need a process to signal or measure.
const asProgram = "STREAMER_TEST_AS_PROGRAM"

// afterAll stops what tests share.
var afterAll []func()

func TestMain(m *testing.M) {
	if os.Getenv(asProgram) != "" {
		main()
	}
	scratch, err := os.MkdirTemp("", "streamer-test-")
	if err != nil {
		panic(err)
	}
	os.Setenv("XDG_CACHE_HOME", scratch)
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	code := m.Run()
	for _, stop := range afterAll {
		stop()
	}
	os.RemoveAll(scratch)
	os.Exit(code)
}

// site is a folder with a config, where a user runs commands.
type site struct {
	*testing.T
	dir string
	// env is added for processes.
	env []string
}

func newSite(t *testing.T, config string, args ...any) *site {
	t.Helper()
	s := &site{T: t, dir: t.TempDir()}
	s.configure(config, args...)
	return s
}

func (s *site) check(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name, content string) string {
	s.Helper()
	s.check(os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	s.check(os.WriteFile(s.path(name), []byte(content), 0o600))
	return s.path(name)
}

func (s *site) configure(config string, args ...any) {
	s.Helper()
	if config = fmt.Sprintf(config, args...); !strings.Contains(config, "listen:") {
		config = "listen: off\n" + config
	}
	s.write("config.yaml", config)
}

func (s *site) glob(pattern string) []string {
	files, _ := filepath.Glob(s.path(pattern))
	return files
}

// try runs a command in this process.
func (s *site) try(stdin string, args ...string) (stdout, stderr string, code int) {
	ctx, cancel := context.WithTimeout(s.Context(), 2*time.Minute)
	defer cancel()
	var out, diagnostics bytes.Buffer
	code = run(ctx, append([]string{"-c", s.path("config.yaml")}, args...), strings.NewReader(stdin), &out, &diagnostics)
	return strings.TrimSpace(out.String()), diagnostics.String(), code
}

func (s *site) must(args ...string) string {
	s.Helper()
	stdout, stderr, code := s.try("", args...)
	if code != exitDone {
		s.Fatalf("%v exited %d:\n%s\n%s", args, code, stdout, stderr)
	}
	return stdout
}

// fails requires an exit code, and some words in the output.
func (s *site) fails(code int, words string, args ...string) {
	s.Helper()
	if stdout, stderr, got := s.try("", args...); got != code || !strings.Contains(stdout+stderr, words) {
		s.Fatalf("%v exited %d:\n%s\n%s\nwant %d and %q", args, got, stdout, stderr, code, words)
	}
}

func (s *site) want(output string, args ...string) {
	s.Helper()
	if got := strings.ReplaceAll(s.must(args...), "\n", " "); got != output {
		s.Fatalf("%v\n got %.1000s\nwant %.1000s", args, got, output)
	}
}

// count is 0 while there is no lake.
func (s *site) count(table string) (rows int) {
	stdout, _, _ := s.try("", "query", table, "--count")
	_, _ = fmt.Sscanf(stdout, `{"count":%d}`, &rows)
	return rows
}

// wantEachOnce requires a table's ids to be 0 to count-1, each once.
func (s *site) wantEachOnce(table string, count int) {
	s.Helper()
	got, want := strings.Fields(s.must("query", table, ".id")), make([]string, count)
	for i := range want {
		want[i] = fmt.Sprint(i)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		s.Fatalf("%s has %d rows with %d different ids, want %d", table, len(got), len(slices.Compact(got)), count)
	}
}

// eventually waits long, because it judges what happens and not how fast.
func (s *site) eventually(what string, happened func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !happened(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("never happened: %s", what)
		}
	}
}

func (s *site) awaitRows(table string, rows int) {
	s.Helper()
	s.eventually(fmt.Sprint(rows, " rows in ", table), func() bool { return s.count(table) >= rows })
}

func (s *site) awaitHealth(address, words string) {
	s.Helper()
	s.eventually("health says "+words, func() bool {
		response, err := http.Get("http://" + address + "/healthz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return strings.Contains(string(body), words) && (response.StatusCode == http.StatusOK) == strings.Contains(string(body), `"healthy":true`)
	})
}

// process is streamer running on its own.
type process struct {
	*exec.Cmd
	site   *site
	exited chan struct{}
	mu     sync.Mutex
	output bytes.Buffer
}

func (p *process) Write(text []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.Write(text)
}

func (p *process) log() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

func (s *site) start(args ...string) *process {
	s.Helper()
	self, err := os.Executable()
	s.check(err)
	p := &process{Cmd: exec.Command(self, args...), site: s, exited: make(chan struct{})}
	p.Dir, p.Env, p.Stdout, p.Stderr = s.dir, slices.Concat(os.Environ(), s.env, []string{asProgram + "=1"}), p, p
	s.check(p.Start())
	go func() {
		_ = p.Wait()
		close(p.exited)
	}()
	s.Cleanup(func() {
		if p.signal(syscall.SIGKILL).wait(); strings.Contains(p.log(), "DATA RACE") || s.Failed() {
			s.Errorf("streamer %v said:\n%s", args, p.log()[max(len(p.log())-1500, 0):])
		}
	})
	return p
}

func (p *process) signal(signal syscall.Signal) *process {
	_ = p.Process.Signal(signal)
	return p
}

func (p *process) done() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) wait() (code int) {
	p.site.eventually("the process exits", p.done)
	return p.ProcessState.ExitCode()
}

func (p *process) succeed() *process {
	p.site.Helper()
	if code := p.wait(); code != exitDone {
		p.site.Fatalf("exited %d", code)
	}
	return p
}

func (p *process) stop() {
	p.site.Helper()
	p.signal(syscall.SIGTERM).succeed()
}

func (p *process) await(words string) *process {
	p.site.Helper()
	p.site.eventually("the log says "+words, func() bool { return strings.Contains(p.log(), words) })
	return p
}

func freeAddress() string { return "127.0.0.1:" + peers.FreePort() }
