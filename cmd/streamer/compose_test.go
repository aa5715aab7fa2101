//go:build peers

package main

import (
	"encoding/json"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"streamer/internal/peers"
)

// composeService is a service as `docker compose config` prints it.
type composeService struct {
	Command     []string
	Environment map[string]string
	Folder      string `json:"working_dir"`
	Grace       string `json:"stop_grace_period"`
	Volumes     []struct{ Type, Source, Target string }
	Ports       []struct {
		Host      string `json:"host_ip"`
		Published string
	}
}

// composition runs a compose file's services as plain processes, in a copy of the clone.
type composition struct {
	*site
	services map[string]composeService
	// ports has a free port for each that the file names.
	ports map[string]string
}

func newComposition(t *testing.T, flags ...string) *composition {
	c := &composition{site: newSite(t, "").useRootConfig("deploy/prometheus", "deploy/grafana"), ports: map[string]string{}}
	for _, name := range []string{"deploy/compose.yaml", "deploy/compose.settings.yaml"} {
		c.write(name, repository(t).text(name))
	}
	var file struct{ Services map[string]composeService }
	c.check(json.Unmarshal([]byte(c.tool("docker-compose", append(flags, "-f", "deploy/compose.yaml", "config", "--format", "json")...)), &file))
	c.services = file.Services
	return c
}

var composeAddress = regexp.MustCompile(`\b(kafka|streamer|prometheus|0\.0\.0\.0|127\.0\.0\.1):\d+`)

// local rewrites what a service would see: its addresses to loopback, and its volumes to their folders.
func (c *composition) local(service, text string) string {
	text = composeAddress.ReplaceAllStringFunc(text, func(address string) string {
		_, port, _ := net.SplitHostPort(address)
		if c.ports[port] == "" {
			c.ports[port] = peers.FreePort()
		}
		return "127.0.0.1:" + c.ports[port]
	})
	for _, volume := range c.services[service].Volumes {
		if volume.Type != "bind" {
			volume.Source = c.path("volumes/" + volume.Source)
		}
		text = regexp.MustCompile(`(^|[= ])`+volume.Target+`\b`).ReplaceAllString(text, "${1}"+volume.Source)
	}
	return text
}

func (c *composition) command(service string) (args []string) {
	for _, arg := range c.services[service].Command {
		args = append(args, c.local(service, arg))
	}
	return args
}

// published is the address at which a user finds a service.
func (c *composition) published(service string) string {
	return c.local(service, "127.0.0.1:"+c.services[service].Ports[0].Published)
}

// startKafka turns variables into properties as the image does.
func (c *composition) startKafka() {
	var properties []string
	for name, value := range c.services["kafka"].Environment {
		properties = append(properties, strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(name, "KAFKA_")), "_", ".")+"="+c.local("kafka", value))
	}
	_, port, _ := net.SplitHostPort(c.published("kafka"))
	broker, err := peers.KafkaAt(c.TempDir(), port, peers.FreePort(), properties...)
	c.check(err)
	c.Cleanup(broker.Kill)
}

// inside returns a site with a service's folder and variables.
func (c *composition) inside(service string) *site {
	s := &site{T: c.T, dir: c.local(service, c.services[service].Folder)}
	for name, value := range c.services[service].Environment {
		s.env = append(s.env, name+"="+c.local(service, value))
	}
	return s
}

func TestComposePublishesOnLoopbackAndMountsFolders(t *testing.T) {
	if plain := newComposition(t).services; len(plain) != 3 {
		t.Errorf("without the profile there are %d services", len(plain))
	}
	c := newComposition(t, "--profile", "monitoring")
	for name, service := range c.services {
		for _, port := range service.Ports {
			if port.Host != "127.0.0.1" {
				t.Errorf("%s is published on %q", name, port.Host)
			}
		}
		for _, volume := range service.Volumes {
			if info, err := os.Stat(strings.Replace(volume.Source, c.dir, peers.Root(), 1)); volume.Type == "bind" && (err != nil || !info.IsDir()) {
				t.Errorf("%s mounts %s, which is not a folder of the clone", name, volume.Source)
			}
		}
	}
	for name, value := range c.services["grafana"].Environment {
		if _, err := os.Stat(c.local("grafana", value)); strings.Contains(name, "PATH") && err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	grace, err := time.ParseDuration(c.services["streamer"].Grace)
	c.check(err)
	c.wantTimeToCommit(grace)
}

func TestComposeAsPlainProcesses(t *testing.T) {
	c := newComposition(t, "--profile", "monitoring")
	for service, file := range map[string]string{"streamer": "deploy/compose.settings.yaml", "prometheus": "deploy/prometheus/prometheus.yaml"} {
		c.write(file, c.local(service, c.text(file)))
	}
	c.startKafka()
	container := c.inside("streamer")
	daemon, producer := container.start(c.command("streamer")...), c.inside("producer").start(c.command("producer")...)
	prometheus, err := peers.Prometheus(c.dir, c.published("prometheus"), c.command("prometheus")...)
	c.check(err)
	defer prometheus.Kill()

	host := newSite(t, "lake: '%s'", c.path("deploy/data/lake"))
	host.awaitRows("errors", 1)
	c.write("saved", c.text("config.yaml")+"\n  ids: {columns: {id: long}, policies: [{source: events, query: '{id}', backfill: true}]}\n")
	c.check(os.Rename(c.path("saved"), c.path("config.yaml")))
	host.awaitRows("ids", 1)

	t.Run("ready", func(t *testing.T) {
		if status, text := fetch("http://" + c.published("streamer") + "/readyz"); status != http.StatusOK {
			t.Errorf("%d %s", status, text)
		}
	})
	t.Run("dashboard", func(t *testing.T) {
		s := &site{T: t}
		for _, query := range dashboardQueries(t) {
			// Nothing here runs a job or loses a race, and a policy may not have failed yet.
			mayBeEmpty := regexp.MustCompile(`_job_|_conflicts_|_policy_failures_`).MatchString(query)
			s.eventually("Prometheus has an answer to "+query, func() bool {
				series, err := peers.CountSeries(t.Context(), prometheus.Address, query)
				s.check(err)
				return series > 0 || mayBeEmpty
			})
		}
	})

	producer.stop()
	daemon.stop()
	container.start("run", "--drain").succeed()
	host.want(strings.Replace(strings.TrimSpace(producer.log()), `"topic":"shop","events"`, `"count"`, 1), "sql",
		"select (select count(*) from events) + (select count(*) from _failures where stage <> 'policy') as count")
	host.want(host.must("query", "events", "--count"), "query", "ids", "--count")
	host.must("verify")
}

func TestPrometheusRules(t *testing.T) {
	clone := repository(t)
	clone.tool("promtool", "check", "config", "deploy/prometheus/prometheus.yaml")
	clone.tool("promtool", "test", "rules", "deploy/prometheus/alerts.test.yaml")
	for _, alert := range regexp.MustCompile(`Streamer\w+`).FindAllString(clone.text("deploy/prometheus/alerts.yaml"), -1) {
		clone.wantContains(clone.text("deploy/prometheus/alerts.test.yaml"), alert)
		clone.wantContains(clone.text("docs/deploying.md"), alert)
	}
}
