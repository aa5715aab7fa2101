//go:build !linux

package consumer

// IsOpenForWriting cannot tell on this system, so only a file's age says that it is whole.
func IsOpenForWriting(string) bool { return false }
