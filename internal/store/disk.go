package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// Disk is a Store in a folder of a file system that has hard links.
type Disk struct {
	fs FileSystem
	// durable holds the folders whose whole path this process has synced.
	durable sync.Map
	scratch sharedSync
}

// NewDisk returns the Store in fileSystem's root, which is made by the first write.
func NewDisk(fileSystem FileSystem) *Disk {
	return &Disk{fs: fileSystem, scratch: sharedSync{turn: make(chan struct{}, 1)}}
}

// Get implements Store.
func (d *Disk) Get(_ context.Context, key string) ([]byte, error) {
	file, err := d.fs.Open(key)
	if err != nil {
		return nil, err
	}
	data := make([]byte, file.Size())
	_, err = io.ReadFull(io.NewSectionReader(file, 0, file.Size()), data)
	return data, errors.Join(err, file.Close())
}

// Open implements Store.
func (d *Disk) Open(_ context.Context, key string) (Reader, error) { return d.fs.Open(key) }

// List implements Store.
func (d *Disk) List(_ context.Context, folder string) ([]Info, error) { return d.fs.Walk(folder) }

// Create implements Store.
func (d *Disk) Create(_ context.Context, key string) (Writer, error) {
	file, err := d.create(key)
	if err != nil {
		return nil, err
	}
	w := &diskWriter{file, func() error { return d.fs.SyncFolder(path.Dir(key)) }}
	if alone, seen := w.syncFolder, d.scratch.begun.Load(); path.Dir(key) == Scratch {
		w.syncFolder = func() error { return d.scratch.after(seen, alone) }
	}
	return w, nil
}

func (d *Disk) create(key string) (file File, err error) {
	err = d.inFolder(path.Dir(key), func() error {
		file, err = d.fs.Create(key)
		return err
	})
	return file, err
}

type diskWriter struct {
	File
	syncFolder func() error
}

// sharedSync lets one sync of a folder serve every file that was made in it before the sync began.
type sharedSync struct {
	begun atomic.Int64
	// turn's token is held during a sync, and guards succeeded, the number of the last that did.
	turn      chan struct{}
	succeeded int64
}

// after returns once a sync has succeeded that is not among the first so many.
func (s *sharedSync) after(seen int64, sync func() error) (err error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	if s.succeeded <= seen {
		number := s.begun.Add(1)
		if err = sync(); err == nil {
			s.succeeded = number
		}
	}
	return err
}

func (w *diskWriter) Finish() error {
	if err := errors.Join(w.Sync(), w.Close()); err != nil {
		return err
	}
	return w.syncFolder()
}

func (w *diskWriter) Abandon() { _ = w.Close() }

// PutIfAbsent implements Store. Unlike a rename, a link fails if its target exists, also between processes.
func (d *Disk) PutIfAbsent(_ context.Context, key string, data []byte) error {
	return d.put(key, data, d.fs.Link)
}

// Put implements Store.
func (d *Disk) Put(_ context.Context, key string, data []byte) error {
	return d.put(key, data, d.fs.Rename)
}

func (d *Disk) put(key string, data []byte, place func(from, to string) error) error {
	temporary := path.Join(Scratch, rand.Text()+".tmp")
	file, err := d.create(temporary)
	if err != nil {
		return err
	}
	defer func() { _ = d.fs.Remove(temporary) }() // else the sweep takes it
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := d.inFolder(path.Dir(key), func() error { return place(temporary, key) }); err != nil {
		return err
	}
	return d.fs.SyncFolder(path.Dir(key))
}

// Move implements Store. It leaves no new folder for a file that is gone, since a folder's name may be a value that was purged.
func (d *Disk) Move(ctx context.Context, moves []Move) error {
	var folders []string
	for _, m := range moves {
		if err := d.move(ctx, m); err != nil {
			return err
		}
		if _, done := d.durable.Load(path.Dir(m.To)); !done {
			folders = append(folders, parentsOf(path.Dir(m.To))...)
		}
		folders = append(folders, path.Dir(m.To))
	}
	err := d.syncFolders(folders)
	for _, m := range moves {
		if err == nil && !m.Optional { // else the folder may not exist
			d.durable.Store(path.Dir(m.To), true)
		}
	}
	return err
}

func (d *Disk) move(ctx context.Context, m Move) error {
	const tries = 3
	err := d.fs.Rename(m.From, m.To)
	for try := 0; errors.Is(err, fs.ErrNotExist) && try < tries; try++ {
		if err = Exists(ctx, d, m.From); errors.Is(err, ErrNotFound) {
			for folder := path.Dir(m.To); try > 0 && strings.Contains(path.Base(folder), "=") && d.fs.Remove(folder) == nil; {
				folder = path.Dir(folder)
			}
			return m.Missed(ctx, d)
		} else if d.durable.Delete(path.Dir(m.To)); err == nil {
			err = d.fs.MakeFolder(path.Dir(m.To))
		}
		if err == nil {
			err = d.fs.Rename(m.From, m.To)
		}
	}
	return err
}

func parentsOf(folder string) (parents []string) {
	for folder != "." {
		folder = path.Dir(folder)
		parents = append(parents, folder)
	}
	return parents
}

// Exists returns nil if there is a file under key.
func Exists(ctx context.Context, s Store, key string) error {
	file, err := s.Open(ctx, key)
	if err != nil {
		return err
	}
	return file.Close()
}

// Delete implements Store.
func (d *Disk) Delete(_ context.Context, key string) error {
	if err := d.fs.Remove(key); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// Settle implements Store.
func (d *Disk) Settle(_ context.Context, folder string) error {
	return d.inFolder(folder, func() error { return d.fs.SyncFolder(folder) })
}

// Shake implements Store.
func (d *Disk) Shake(_ context.Context, folder string) error {
	folders, err := d.fs.Folders(folder)
	for i := len(folders) - 1; i > 0 && err == nil; i-- {
		if err = d.fs.Remove(folders[i]); errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) { // the first is "not empty"
			err = nil
		}
	}
	return cmp.Or(err, d.syncFolders(folders))
}

// inFolder runs write once its folder is durable, making the folder again if someone has removed it.
func (d *Disk) inFolder(folder string, write func() error) error {
	if err := d.makeFolders(folder); err != nil {
		return err
	}
	const tries = 3
	err := write()
	for try := 1; try < tries && errors.Is(err, fs.ErrNotExist); try++ {
		d.durable.Clear()
		if err = d.makeFolders(folder); err == nil {
			err = write()
		}
	}
	return err
}

// makeFolders syncs the parents even of a folder that exists, since its maker may have died first.
func (d *Disk) makeFolders(folders ...string) error {
	var made, parents []string
	for _, folder := range folders {
		if _, done := d.durable.Load(folder); done {
			continue
		}
		if err := d.fs.MakeFolder(folder); err != nil {
			return fmt.Errorf("making a folder of the lake: %w", err)
		}
		made, parents = append(made, folder), append(parents, parentsOf(folder)...)
	}
	if err := d.syncFolders(parents); err != nil {
		return err
	}
	for _, folder := range made {
		d.durable.Store(folder, true)
	}
	return nil
}

// syncFolders syncs parents first: a file that is moved for good into a folder that is not yet durable would be lost with it.
func (d *Disk) syncFolders(folders []string) error {
	const atOnce = 16
	byDepth := map[int][]string{}
	for _, folder := range slices.Compact(slices.Sorted(slices.Values(folders))) {
		depth := len(parentsOf(folder))
		byDepth[depth] = append(byDepth[depth], folder)
	}
	for _, depth := range slices.Sorted(maps.Keys(byDepth)) {
		var syncs errgroup.Group
		syncs.SetLimit(atOnce)
		for _, folder := range byDepth[depth] {
			syncs.Go(func() error {
				if err := d.fs.SyncFolder(folder); !errors.Is(err, fs.ErrNotExist) { // an empty one may be removed at any time
					return err
				}
				return nil
			})
		}
		if err := syncs.Wait(); err != nil {
			return err
		}
	}
	return nil
}
