package peers

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
)

// Prometheus starts a server whose flags make it listen on address, with its log in dir.
func Prometheus(dir, address string, flags ...string) (*Server, error) {
	s := &Server{Address: address, log: filepath.Join(dir, "prometheus.log"), args: append([]string{"prometheus"}, flags...)}
	s.ready = func(ctx context.Context) error {
		_, err := CountSeries(ctx, address, "up")
		return err
	}
	return s, s.Start()
}

// CountSeries returns how many series a Prometheus server gives for a query.
func CountSeries(ctx context.Context, address, query string) (int, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/api/v1/query?query="+url.QueryEscape(query), nil)
	if err != nil {
		return 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err
	}
	defer response.Body.Close()
	var answer struct {
		Error string
		Data  struct{ Result []json.RawMessage }
	}
	if err = json.NewDecoder(response.Body).Decode(&answer); answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return len(answer.Data.Result), err
}
