package value

// plainRun is plainWords in SSE2, which every amd64 has.
//
//go:noescape
func plainRun(src string, i int) int
