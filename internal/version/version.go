// Package version says which build this is.
package version

import "runtime/debug"

// release is set by the linker, in packages and images.
var release string

// String returns the release's number, or else the version that Go derived from the clone, which is "(devel)" without one.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok && release == "" {
		return info.Main.Version
	}
	return release
}
