package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"streamer/internal/peers"
)

var sourcesBlock = regexp.MustCompile(`(?m)^sources:\n( .*\n)*`)

// poster is the clients of a daemon that has no source but its HTTP endpoint.
type poster struct {
	client         *http.Client
	address, token string
}

// comparePosts times the posting of the input to a table, from the first request to the last answer.
func (t trial) comparePosts(ctx context.Context, table string) error {
	p := poster{&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *clients}}, "127.0.0.1:" + peers.FreePort(), rand.Text()}
	err := t.editConfig(func(config string) string {
		return sourcesBlock.ReplaceAllLiteralString(config, fmt.Sprintf("listen: %s\ntokens: {bench: %s}\n", p.address, p.token))
	})
	if err != nil {
		return err
	}
	return t.compareDuckDB(func(r *result) error {
		daemon := t.streamer(t.args...)
		daemon.Stderr = os.Stderr
		if err := t.moveLakeAside(); err != nil {
			return err
		} else if err := daemon.Start(); err != nil {
			return err
		}
		took, err := p.postFile(ctx, table, t.input)
		if err := errors.Join(err, daemon.Process.Signal(os.Interrupt), daemon.Wait()); err != nil {
			return err
		}
		r.addProcess(took, daemon.ProcessState)
		return nil
	})
}

func (p poster) postFile(ctx context.Context, table, input string) (time.Duration, error) {
	ready := func() (struct{}, error) { return struct{}{}, p.request(ctx, http.MethodGet, "/readyz", nil) }
	if _, err := backoff.Retry(ctx, ready, backoff.WithMaxElapsedTime(time.Minute)); err != nil {
		return 0, err
	}
	file, err := os.Open(input)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	posts, ctx := errgroup.WithContext(ctx)
	posts.SetLimit(*clients)
	lines, started := bufio.NewScanner(file), time.Now()
	lines.Buffer(make([]byte, 1<<20), 1<<20)
	for size := 0; ctx.Err() == nil; {
		body := make([]byte, 0, size+size/8)
		for count := 0; count < *perRequest && lines.Scan(); count++ {
			body = append(append(body, lines.Bytes()...), '\n')
		}
		if size = len(body); size == 0 {
			break
		}
		posts.Go(func() error { return p.request(ctx, http.MethodPost, "/v1/ingest/"+table, body) })
	}
	err = errors.Join(posts.Wait(), lines.Err())
	return time.Since(started), err
}

func (p poster) request(ctx context.Context, method, path string, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, method, "http://"+p.address+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+p.token)
	request.Header.Set("Idempotency-Key", rand.Text())
	response, err := p.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s: %s", path, response.Status, answer)
	}
	return err
}
