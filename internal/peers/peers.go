// Package peers starts, on loopback, the real servers that tests and benchmarks run against. .ci/peers installs them.
package peers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Root returns the repository's folder.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..")
}

// FreePort returns a port on loopback that nothing listens on.
func FreePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port) //nolint:forcetypeassert // it is TCP
}

// Server is a process that can be killed and started again on the same data.
type Server struct {
	// Address is HOST:PORT.
	Address string

	args, env []string
	log       string
	// attributes, if set, says who runs it, and stop is the signal for Kill if SIGKILL would leave children behind.
	attributes *syscall.SysProcAttr
	stop       syscall.Signal
	ready      func(context.Context) error
	process    *exec.Cmd
	exited     chan struct{}
}

// Start returns once the server answers.
func (s *Server) Start() error {
	log, err := os.OpenFile(s.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	process, exited := exec.Command(s.args[0], s.args[1:]...), make(chan struct{})
	process.Env, process.Stdout, process.Stderr = append(os.Environ(), s.env...), log, log
	process.SysProcAttr = s.attributes
	if err := process.Start(); err != nil {
		return fmt.Errorf("%w; run this through .ci/peers, which installs it", err)
	}
	s.process, s.exited = process, exited
	go func() {
		_ = process.Wait()
		close(exited)
	}()
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		err = s.ready(ctx)
		if cancel(); err == nil {
			return nil
		}
		select {
		case <-exited:
			deadline = time.Now()
		case <-time.After(200 * time.Millisecond):
		}
	}
	s.Kill()
	text, _ := os.ReadFile(s.log)
	return fmt.Errorf("%s did not start: %w\n%s", s.args[0], err, text[max(len(text)-4000, 0):])
}

// Kill ends the server at once, and waits.
func (s *Server) Kill() {
	_ = s.process.Process.Signal(cmp.Or(s.stop, syscall.SIGKILL))
	<-s.exited
}

// Kafka starts one Apache Kafka node with its data in dir. properties are further lines of server.properties.
func Kafka(dir string, properties ...string) (*Server, error) {
	return KafkaAt(dir, FreePort(), FreePort(), properties...)
}

// KafkaAt is Kafka on the given ports.
func KafkaAt(dir, port, controllerPort string, properties ...string) (*Server, error) {
	s := &Server{
		Address: "127.0.0.1:" + port, log: filepath.Join(dir, "kafka.log"),
		args: []string{filepath.Join(Root(), "deploy", "kafka-local.sh"), port, dir, controllerPort},
		env:  []string{"KAFKA_PROPERTIES=" + strings.Join(properties, "\n")},
	}
	s.ready = func(ctx context.Context) error {
		client, err := kgo.NewClient(kgo.SeedBrokers(s.Address))
		if err != nil {
			return err
		}
		defer client.Close()
		// This also makes the broker set up its offsets topic, which the first group would otherwise wait for.
		_, err = kadm.NewClient(client).FetchOffsets(ctx, "ready")
		return err
	}
	return s, s.Start()
}

// CreateTopic makes a topic and waits until its partitions have leaders.
func CreateTopic(ctx context.Context, client *kgo.Client, name string, partitions int32, configs map[string]*string) error {
	admin := kadm.NewClient(client)
	if _, err := admin.CreateTopic(ctx, partitions, 1, configs, name); err != nil {
		return err
	}
	for {
		ends, err := admin.ListEndOffsets(kadm.WithAuthorizedOps(ctx), name) // which skips the cache of metadata
		if err = errors.Join(err, ends.Error()); err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(50 * time.Millisecond)
	}
}

// Python runs a script with the outside readers, and returns what it prints.
func Python(env []string, script string, args ...string) (string, error) {
	command := exec.Command("python3", append([]string{filepath.Join(Root(), script)}, args...)...)
	var stderr strings.Builder
	command.Env, command.Stderr = append(os.Environ(), env...), &stderr
	out, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w (.ci/peers installs its packages)\n%s%s", script, err, out, &stderr)
	}
	return string(out), nil
}

// Build compiles the program into dir, with what the packages leave out left out.
func Build(dir string) (binary string, err error) {
	binary = filepath.Join(dir, "streamer")
	build := exec.Command("go", "build", "-tags", "disable_grpc_modules", "-o", binary, "./cmd/streamer")
	build.Dir = Root()
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building streamer: %w\n%s", err, out)
	}
	return binary, nil
}

// PeakMiB returns the most memory that a finished process had resident.
func PeakMiB(state *os.ProcessState) float64 {
	peak := float64(state.SysUsage().(*syscall.Rusage).Maxrss) / 1024 //nolint:forcetypeassert // so on every Unix
	if runtime.GOOS == "darwin" {                                     // which counts bytes, not KiB
		peak /= 1024
	}
	return peak
}
