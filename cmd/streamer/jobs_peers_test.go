//go:build peers

package main

import (
	"testing"

	"streamer/internal/peers"
)

func init() {
	sameAsDuckDB = func(s *site) {
		s.wantAsQuery("select date_trunc('hour', ts) as hour, sku, count(*) orders, sum(total) revenue from items group by all", "hours", "{hour, sku, orders, revenue}")
	}
}

func TestWindowsThroughServers(t *testing.T) {
	for name, start := range map[string]func() (*peers.Database, error){"PostgreSQL": peers.PostgreSQL, "MariaDB": peers.MariaDB} {
		t.Run(name, func(t *testing.T) {
			server, err := start()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(server.Remove)
			checkWindowsThroughSQL(t, server.URL)
		})
	}
}
