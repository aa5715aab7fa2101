// Package version says which build this is.
package version

import "runtime/debug"

// String returns the module's version.
func String() string {
	info, _ := debug.ReadBuildInfo()
	return info.Main.Version
}
