package simulation

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"streamer/internal/store"
)

// dice is a seeded source of choices for several goroutines.
type dice struct {
	mu     sync.Mutex
	random *rand.Rand
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.random.IntN(n)
}

func (d *dice) duration(most time.Duration) time.Duration { return time.Duration(d.below(int(most))) }

var (
	errInjected = errors.New("injected fault")
	errCrashed  = errors.New("the process has crashed")
)

// faulty is one process's view of a file system. Every call may be slow, fail, half-fail, be repeated, or be its last.
type faulty struct {
	store.FileSystem
	world *world
	alive context.Context //nolint:containedctx // a file system's calls take none
	crash func()
}

func (f *faulty) do(op func() error) error {
	w := f.world
	time.Sleep(w.dice.duration(2 * time.Millisecond))
	switch w.nextFault() {
	case faultPause:
		time.Sleep(w.dice.duration(time.Minute))
	case faultRefuse:
		return errInjected
	case faultLoseReply:
		return errors.Join(errInjected, f.ifAlive(func() error { _ = op(); return nil }))
	case faultCrashBefore:
		f.crash()
	case faultCrashAfter:
		_ = f.ifAlive(op)
		f.crash()
	case faultPowerLoss:
		w.losePower()
	default:
	}
	return f.ifAlive(op)
}

func (f *faulty) ifAlive(op func() error) error {
	f.world.power.RLock()
	defer f.world.power.RUnlock()
	if f.alive.Err() != nil {
		return errCrashed
	}
	return op()
}

func (f *faulty) Open(name string) (r store.Reader, err error) {
	err = f.do(func() (err error) { r, err = f.FileSystem.Open(name); return err })
	return r, err
}

func (f *faulty) Walk(folder string) (files []store.Info, err error) {
	err = f.do(func() (err error) { files, err = f.FileSystem.Walk(folder); return err })
	return files, err
}

func (f *faulty) Create(name string) (file store.File, err error) {
	err = f.do(func() (err error) { file, err = f.FileSystem.Create(name); return err })
	return faultyFile{file, f}, err
}

func (f *faulty) Link(from, to string) error {
	return f.do(func() error { return f.FileSystem.Link(from, to) })
}

func (f *faulty) Rename(from, to string) error {
	return f.do(func() error { return f.FileSystem.Rename(from, to) })
}

func (f *faulty) Remove(name string) error {
	return f.do(func() error { return f.FileSystem.Remove(name) })
}

func (f *faulty) MakeFolder(name string) error {
	return f.do(func() error { return f.FileSystem.MakeFolder(name) })
}

func (f *faulty) SyncFolder(name string) error {
	return f.do(func() error { return f.FileSystem.SyncFolder(name) })
}

type faultyFile struct {
	store.File
	on *faulty
}

func (f faultyFile) Write(p []byte) (n int, err error) {
	err = f.on.do(func() (err error) { n, err = f.File.Write(p); return err })
	return n, err
}

func (f faultyFile) Sync() error { return f.on.do(f.File.Sync) }

// unreliable adds what a network does to an object store's puts: one may arrive
// twice, so that its sender hears "exists", or long after its sender gave up.
type unreliable struct {
	store.Store
	// server is the same files, reached without faults.
	server store.Store
	world  *world
}

func (u unreliable) PutIfAbsent(ctx context.Context, key string, data []byte) error {
	if ctx.Err() != nil {
		return errCrashed
	}
	switch u.world.dice.below(20) {
	case 0:
		_ = u.server.PutIfAbsent(ctx, key, data)
	case 1:
		u.world.background.Go(func() {
			time.Sleep(u.world.dice.duration(time.Second))
			_ = u.server.PutIfAbsent(ctx, key, data)
		})
		return errInjected
	}
	return u.Store.PutIfAbsent(ctx, key, data)
}
