package main

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"streamer/internal/peers"
)

// compareLatency times a lake in MinIO behind a proxy that delays each request, and behind one that does not.
func compareLatency(binary, dir string, env, args []string, records int) error {
	minio, err := peers.MinIO(dir)
	if err != nil {
		return err
	}
	defer minio.Kill()
	path := filepath.Join(dir, "config.yaml")
	config, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, []byte("lake: ${LAKE}\n"+strings.Replace(string(config), "lake: ./lake", "", 1)), 0o666); err != nil {
		return err
	}
	var results [2]result
	for run := range *runs {
		for i, delay := range []time.Duration{0, *latency} {
			address, stop := peers.Proxy(minio.Address, func(*http.Request) { time.Sleep(delay) })
			err := results[i].timeStreamer(binary, dir, slices.Concat(env, minio.Env, []string{"LAKE=" + minio.URL(address, fmt.Sprint(run, "-", i))}), args)
			if stop(); err != nil {
				return err
			}
		}
	}
	near, far := results[0], results[1]
	fmt.Printf("%s: %d records into MinIO, best of %d\nno delay  %.1f s, %.0f MiB peak\n%-8s  %.1f s, %.0f MiB peak\nthroughput lost: %.1f%%\n",
		*workloadName, records, *runs, near.seconds, near.peakMiB, *latency, far.seconds, far.peakMiB, 100*(1-near.seconds/far.seconds))
	return nil
}
