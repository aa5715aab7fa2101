//go:build !amd64

package value

func plainRun(src string, i int) int { return plainWords(src, i) }
