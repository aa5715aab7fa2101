package main

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"streamer/internal/peers"
)

// compareLatency times a lake in MinIO behind a proxy that delays each request, and behind one that does not.
func (t trial) compareLatency() error {
	minio, err := peers.MinIO(t.dir)
	if err != nil {
		return err
	}
	defer minio.Kill()
	if err := t.editConfig(func(config string) string {
		return "lake: ${LAKE}\n" + strings.Replace(config, "lake: ./lake", "", 1)
	}); err != nil {
		return err
	}
	var results [2]result
	for run := range *runs {
		for i, delay := range []time.Duration{0, *latency} {
			address, stop := peers.Proxy(minio.Address, func(*http.Request) { time.Sleep(delay) })
			err := results[i].timeStreamer(t, slices.Concat(minio.Env, []string{"LAKE=" + minio.URL(address, fmt.Sprint(run, "-", i))})...)
			if stop(); err != nil {
				return err
			}
		}
	}
	near, far := results[0], results[1]
	fmt.Printf("into MinIO\nno delay  %.1f s, %.0f MiB peak\n%-8s  %.1f s, %.0f MiB peak\nthroughput lost: %.1f%%\n",
		near.seconds, near.peakMiB, *latency, far.seconds, far.peakMiB, 100*(1-near.seconds/far.seconds))
	return nil
}
