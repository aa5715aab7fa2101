// Package simulation holds tests only. They run the real pipeline, journal and
// disk store in virtual time, on a file system that fails and forgets.
package simulation
