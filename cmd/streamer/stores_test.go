//go:build peers

package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"streamer/internal/peers"
	"streamer/internal/store/cloud"
	"streamer/internal/store/storetest"
)

// useBucket gives this process the bucket's credentials, and stops it after the test.
func useBucket(t *testing.T, bucket *peers.Bucket, err error) *peers.Bucket {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(bucket.Kill)
	for _, variable := range bucket.Env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return bucket
}

func startMinIO(t *testing.T) *peers.Bucket {
	t.Helper()
	bucket, err := peers.MinIO(t.TempDir())
	return useBucket(t, bucket, err)
}

// testStore runs the stores' suite, and then a lake with odd partitions and a checkpoint that outside readers read.
func testStore(t *testing.T, address func(prefix string) string, outsideLake string) {
	t.Helper()
	s := newSite(t, "lake: '%s'\nbatching: {max_records: 2}\ntables: {a: {columns: {id: long, k: string}, partition_by: [k]}}", address("lake"))
	bare, err := cloud.Open(t.Context(), address("suite"))
	s.check(err)
	storetest.Run(t, bare)

	var rows []string
	for id := range 24 {
		rows = append(rows, fmt.Sprintf(`{"id": %d, "k": %s}`, id, []string{`"50% é"`, `"x/y"`, `null`}[id%3]))
	}
	first, second := s.start("ingest", "a", s.write("1.json", strings.Join(rows[:12], "\n"))), s.start("ingest", "a", s.write("2.json", strings.Join(rows[12:], "\n")))
	first.succeed()
	second.succeed()
	s.wantEachOnce("a", len(rows))
	s.must("verify")
	s.wantOutside(outsideLake, "a", rows)

	// The lake's own files serve as input.
	folder, query, _ := strings.Cut(address("lake/a/data"), "?")
	s = newSite(t, "sources: {watched: {files: {url: '%s?%s', suffix: .parquet, settle: 1ms}}}\ntables: {watched: {columns: {id: long}}, named: {columns: {id: long}}}", folder, query)
	s.must("ingest", "named", folder+"/**/*.parquet?"+query)
	s.wantEachOnce("named", len(rows))
	for range 2 {
		s.must("run", "--drain")
	}
	s.wantEachOnce("watched", len(rows))
}

func TestS3(t *testing.T) {
	minio := startMinIO(t)
	testStore(t, func(prefix string) string { return minio.URL(minio.Address, prefix) }, "s3://lakes/lake")

	s := newSite(t, "lake: '%s'\ntables: {a: {}}", strings.Replace(minio.URL(minio.Address, "x"), "lakes", "missing", 1))
	s.fails(exitUsage, "the bucket or container does not exist", "run")
}

func TestAzure(t *testing.T) {
	bucket, signed, err := peers.Azurite(t.TempDir())
	azurite := useBucket(t, bucket, err)
	t.Run("shared key", func(t *testing.T) {
		testStore(t, func(prefix string) string { return azurite.URL(azurite.Address, "key/"+prefix) }, "az://lakes/key/lake")
	})
	t.Run("SAS", func(t *testing.T) {
		testStore(t, func(prefix string) string { return signed("sas/" + prefix) }, "az://lakes/sas/lake")
	})

	careless, stop := peers.Proxy(azurite.Address, func(r *http.Request) { r.Header.Del("If-None-Match") })
	s := newSite(t, "lake: '%s'\ntables: {a: {}}", strings.Replace(signed("careless"), azurite.Address, careless, 1))
	s.fails(exitUsage, "the store ignores conditional writes", "run")

	stop() // and now errors quote the address
	_, signature, _ := strings.Cut(signed(""), "sig=")
	s.wantHidden(signature[:20], s.start("run").await("sig=[hidden]"))
}
