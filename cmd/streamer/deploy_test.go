//go:build peers

package main

import (
	"debug/elf"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"streamer/internal/peers"
)

// userCache is read before TestMain replaces it, so that builds find Go's cache.
var userCache, _ = os.UserCacheDir()

// tool runs an outside program in the site, requires success, and returns its standard output.
func (s *site) tool(program string, args ...string) string {
	s.Helper()
	command, stderr := exec.CommandContext(s.Context(), program, args...), new(strings.Builder)
	command.Dir, command.Stderr = s.dir, stderr
	command.Env = slices.Concat(os.Environ(), []string{"XDG_CACHE_HOME=" + userCache, "PWD=" + s.dir}, s.env)
	out, err := command.Output()
	if err != nil {
		s.Fatalf("%s %v: %v\n%s%s", program, args, err, out, stderr)
	}
	return string(out)
}

func emptySite(t *testing.T, env ...string) *site { return &site{T: t, dir: t.TempDir(), env: env} }

func (s *site) wantTimeToCommit(grace time.Duration) {
	s.Helper()
	if grace <= 25*time.Second {
		s.Errorf("it is killed %s after SIGTERM, while it may still be committing", grace)
	}
}

// wantDemo runs a binary's demo in an empty folder.
func wantDemo(t *testing.T, binary string) {
	t.Helper()
	s := emptySite(t)
	s.env = []string{"XDG_CACHE_HOME=" + t.TempDir()}
	s.wantContains(s.tool(binary, "demo", "--duration", "1s"), "Wrote config.yaml", "They add up")
}

func (s *site) wantStatic(binary string) {
	s.Helper()
	file, err := elf.Open(binary)
	s.check(err)
	s.check(file.Close())
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		s.Errorf("%s needs a dynamic loader", binary)
	}
}

func TestPackages(t *testing.T) {
	s := emptySite(t, "VERSION=v1.2.0-rc.1", "DIST=dist")
	s.tool(repository(t).path("deploy/release.sh"), "linux/"+runtime.GOARCH)
	s.tool("sh", "-c", "cd dist && sha256sum --check SHA256SUMS && tar -xf *.tar.gz && dpkg-deb --extract *.deb ../root")
	s.wantContains(s.tool("dpkg-deb", "--field", s.glob("dist/*.deb")[0]), "Version: 1.2.0~rc.1\n")
	binary := s.path("root/usr/bin/streamer")
	for _, built := range []string{binary, s.glob("dist/*/streamer")[0]} {
		s.wantStatic(built)
		s.wantContains(s.tool(built, "--version"), "streamer 1.2.0-rc.1 linux/")
	}
	wantDemo(t, binary)

	t.Run("systemd", func(t *testing.T) {
		unit, here := s.text("root/lib/systemd/system/streamer.service"), emptySite(t)
		// It only warns of a misspelt setting.
		here.write("streamer.service", strings.ReplaceAll(unit, "/usr/bin/streamer", binary))
		if said := here.tool("sh", "-c", "systemd-analyze verify ./streamer.service 2>&1"); strings.Contains(said, "streamer.service") {
			t.Error(said)
		}
		grace, err := time.ParseDuration(regexp.MustCompile(`TimeoutStopSec=(\d+)`).FindStringSubmatch(unit)[1] + "s")
		here.check(err)
		here.wantTimeToCommit(grace)
	})
	t.Run("shells", func(t *testing.T) {
		here := newSite(t, "tables: {events: {}}")
		here.env = []string{"PATH=" + s.path("root/usr/bin") + ":" + os.Getenv("PATH"), "HOME=" + here.dir, "SHARE=" + s.path("root/usr/share")}
		here.wantContains(here.tool("fish", "-c", "source $SHARE/fish/vendor_completions.d/streamer.fish; complete -C 'streamer query e'"), "events")
		here.wantContains(here.tool("bash", "-c", `. /usr/share/bash-completion/bash_completion; . "$SHARE/bash-completion/completions/streamer"
			COMP_WORDS=(streamer query e) COMP_CWORD=2 COMP_LINE="streamer query e" COMP_POINT=16; __start_streamer; echo "${COMPREPLY[@]}"`), "events")
		here.tool("zsh", "-n", s.path("root/usr/share/zsh/vendor-completions/_streamer"))
	})
}

func TestGoInstallFromAFreshClone(t *testing.T) {
	s := emptySite(t)
	s.env = []string{"GOBIN=" + s.path("bin")}
	s.tool("git", "clone", "--quiet", peers.Root(), "clone")
	s.tool("go", "install", "-C", "clone", "./cmd/streamer")
	wantDemo(t, s.path("bin/streamer"))
}

func TestDockerfilesBuildCommand(t *testing.T) {
	clone, s := repository(t), emptySite(t, "VERSION=1.2.0", "TARGETOS=linux", "TARGETARCH="+runtime.GOARCH)
	for _, allowed := range regexp.MustCompile(`(?m)^!(.+)`).FindAllStringSubmatch(clone.text(".dockerignore"), -1) {
		s.tool("cp", "-R", clone.path(allowed[1]), ".")
	}
	dockerfile := clone.text("Dockerfile")
	s.tool("sh", "-c", regexp.MustCompile(`RUN --mount=\S+ ((?:.*\\\n)*.*)`).FindStringSubmatch(dockerfile)[1])
	binary := s.path(regexp.MustCompile(`COPY --from=build /src/(\S+)`).FindStringSubmatch(dockerfile)[1])
	s.wantStatic(binary)
	s.wantContains(s.tool(binary, "--version"), "streamer 1.2.0 ")
	s.wantContains(dockerfile, "golang:"+regexp.MustCompile(`\ngo (\d+\.\d+)`).FindStringSubmatch(clone.text("go.mod"))[1]+" ")
}

// kubernetesObject has what is tested of a ConfigMap and a Deployment.
type kubernetesObject struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Containers []struct {
					Args      []string
					Readiness struct {
						Get struct{ Path string } `yaml:"httpGet"`
					} `yaml:"readinessProbe"`
				}
			}
		}
	}
}

func TestKubernetesManifests(t *testing.T) {
	s, broker, address := emptySite(t), anyBroker(t), freeAddress()
	rendered := s.tool("kubectl", "kustomize", repository(t).path("deploy/kubernetes"))
	if said := s.tool("kubernetes-validate", "--strict", s.write("all.yaml", rendered)); strings.Count(said, " passed for ") != 4 {
		t.Error(said)
	}
	var merged kubernetesObject
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		s.check(yaml.Unmarshal([]byte(document), &merged))
	}
	pod := merged.Spec.Template.Spec
	s.wantTimeToCommit(time.Duration(pod.Grace) * time.Second)

	s.write("etc/streamer/config.yaml", strings.Replace(merged.Data["config.yaml"], "0.0.0.0:9464", address, 1))
	s.env = []string{"LAKE=" + s.path("lake"), "KAFKA_BROKERS=" + broker, "VIEWER_TOKEN=" + token}
	s.must("produce", "--brokers", broker, "--count", "20")
	daemon := s.start(strings.Fields(strings.ReplaceAll(strings.Join(pod.Containers[0].Args, " "), "/etc", s.path("etc")))...)
	s.eventually("the probe passes", func() bool {
		status, _ := fetch("http://" + address + pod.Containers[0].Readiness.Get.Path)
		return status == http.StatusOK
	})
	daemon.stop()
	s.start("run", "--drain", "-c", "etc/streamer/config.yaml").succeed()
	s.configure("")
	s.want(`{"count":20}`, "query", "events", "--count")
}

func TestEventHubsToAzureBlob(t *testing.T) {
	bucket, _, err := peers.Azurite(t.TempDir())
	azurite := useBucket(t, bucket, err)
	p, connection, c := newEventHub(t, 2)
	t.Setenv("EVENT_HUBS_CONNECTION", connection)
	t.Setenv("EVENT_HUB", p.name)
	p.configure("%s", strings.NewReplacer(
		"azblob://lakes/streamer", azurite.URL(azurite.Address, "streamer"),
		"      hub: ", "      tls: {ca: "+c.certFile+"}\n      hub: ",
	).Replace(repository(t).text("deploy/azure/config.yaml")))
	p.send(3)
	p.must("check", "--connect", "--strict")
	p.drain()
	p.wantRows("0 1 2", "raw", ".record.id")
	p.wantRows("[0,true] [1,true] [2,true]", "events", "[.body.id, .day == .enqueued[:10]]")
	p.must("verify")
}

// sparkSession is what the page takes as given.
const sparkSession = `import os
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[2]").config(map={
    "spark.jars": os.environ["STREAMER_PEERS"] + "/delta/*.jar", "spark.ui.enabled": "false",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension", "spark.databricks.delta.snapshotPartitions": "2",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog"}).getOrCreate()
`

func TestReadingPage(t *testing.T) {
	s := emptySite(t)
	s.start("demo", "--duration", "2s").succeed()
	want := strings.Fields(s.must("query", "errors", "--by", "team", "-o", "csv"))[1:]
	blocks := codeBlocks(repository(t).text("docs/reading.md"))
	if len(want) < 2 || len(blocks) != 3 {
		t.Fatalf("%d blocks, and the counts %v", len(blocks), want)
	}
	for reader, printed := range map[string]string{
		"DuckDB": s.tool("duckdb", "-csv", "-c", blocks[0].text),
		"Polars": s.tool("python3", "-c", blocks[1].text),
		"Spark":  s.tool("python3", "-c", sparkSession+blocks[2].text),
	} {
		got := regexp.MustCompile(`\w+,\d+`).FindAllString(strings.NewReplacer(" ", "", "|", ",").Replace(printed), -1)
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s printed\n%s\nwant %v", reader, printed, want)
		}
	}
}
