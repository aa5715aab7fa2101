package server

import (
	"net/http"
	"testing"
)

func TestLocalNeedsALoopbackPeerAndHost(t *testing.T) {
	for pair, want := range map[[2]string]bool{
		{"127.0.0.1:5", "127.0.0.1:9464"}: true, {"[::1]:5", "[::1]:9464"}: true, {"127.0.0.1:5", "LocalHost"}: true,
		{"192.0.2.1:5", "localhost:9464"}: false, {"127.0.0.1:5", "0.0.0.0:9464"}: false, {"127.0.0.1:5", ""}: false, {"", "localhost"}: false,
	} {
		if isLocal(&http.Request{RemoteAddr: pair[0], Host: pair[1]}) != want {
			t.Errorf("%v: want %v", pair, want)
		}
	}
}
