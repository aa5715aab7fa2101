package simulation

import (
	"bytes"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"streamer/internal/store"
)

// disk is a store.FileSystem in memory that knows what has been synced.
type disk struct {
	mu sync.Mutex
	// names is what can be seen, and synced what survives a loss of power. A folder has no inode.
	names, synced map[string]*inode
	// movedFrom has the old name of each file whose new one is not synced.
	movedFrom map[string]string
}

type inode struct {
	data       []byte
	syncedSize int
	modified   time.Time
}

func newDisk() *disk {
	return &disk{names: map[string]*inode{".": nil}, synced: map[string]*inode{".": nil}, movedFrom: map[string]string{}}
}

// losePower returns what is left. Each change of a name that was not synced survives if keep says so.
func (d *disk) losePower(keep func() bool) *disk {
	d.mu.Lock()
	defer d.mu.Unlock()
	left, either, copies := newDisk(), maps.Clone(d.synced), map[*inode]*inode{nil: nil}
	maps.Copy(either, d.names)
	delete(either, ".")
	moving := map[string]bool{}
	for to, from := range d.movedFrom {
		moving[from], moving[to] = true, true
	}
	for _, name := range slices.Sorted(maps.Keys(either)) { // parents first
		node, exists := d.synced[name]
		if !moving[name] && keep() {
			node, exists = d.names[name]
		}
		if _, hasParent := left.names[path.Dir(name)]; !exists || !hasParent {
			continue
		}
		if _, copied := copies[node]; !copied {
			copies[node] = &inode{slices.Clone(node.data[:node.syncedSize]), node.syncedSize, node.modified}
		}
		left.names[name] = copies[node]
	}
	left.synced = maps.Clone(left.names)
	return left
}

func (d *disk) has(name string) bool {
	_, found := d.names[name]
	return found
}

type memoryReader struct{ *bytes.Reader }

func (memoryReader) Close() error        { return nil }
func (memoryReader) Modified() time.Time { return time.Time{} }

func (d *disk) Open(name string) (store.Reader, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.names[name] == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return memoryReader{bytes.NewReader(d.names[name].data)}, nil
}

func (d *disk) Walk(folder string) (files []store.Info, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, node := range d.names {
		if node != nil && strings.HasPrefix(name, folder+"/") {
			files = append(files, store.Info{Key: name, Size: int64(len(node.data)), Modified: node.modified})
		}
	}
	return files, nil
}

func (d *disk) Folders(folder string) (folders []string, _ error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for name, node := range d.names {
		if node == nil && strings.HasPrefix(name+"/", folder+"/") {
			folders = append(folders, name)
		}
	}
	slices.Sort(folders)
	return folders, nil
}

type memoryFile struct {
	disk *disk
	node *inode
}

func (f memoryFile) Write(p []byte) (int, error) {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.node.data, f.node.modified = append(f.node.data, p...), time.Now()
	return len(p), nil
}

func (f memoryFile) Sync() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	f.node.syncedSize = len(f.node.data)
	return nil
}

func (memoryFile) Close() error { return nil }

func (d *disk) add(name string, node *inode) error {
	switch {
	case node == nil, !d.has(path.Dir(name)):
		return fs.ErrNotExist
	case d.has(name):
		return fs.ErrExist
	}
	d.names[name] = node
	return nil
}

func (d *disk) Create(name string) (store.File, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := &inode{modified: time.Now()}
	return memoryFile{d, node}, d.add(name, node)
}

func (d *disk) Link(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.add(to, d.names[from])
}

// Rename is atomic also through a loss of power: the old name goes for good only once the new one is synced.
func (d *disk) Rename(from, to string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	node := d.names[from]
	if node == nil || !d.has(path.Dir(to)) {
		return fs.ErrNotExist
	}
	d.names[to] = node
	delete(d.names, from)
	if d.synced[from] == node {
		d.movedFrom[to] = from
	}
	return nil
}

func (d *disk) Remove(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.has(name) {
		return fs.ErrNotExist
	}
	for other := range d.names {
		if strings.HasPrefix(other, name+"/") {
			return syscall.ENOTEMPTY
		}
	}
	delete(d.names, name)
	return nil
}

func (d *disk) MakeFolder(name string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	for ; name != "."; name = path.Dir(name) {
		d.names[name] = nil
	}
	return nil
}

func (d *disk) SyncFolder(folder string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	inFolder := func(name string) bool {
		return name[:max(strings.LastIndexByte(name, '/'), 0)] == strings.TrimPrefix(folder, ".")
	}
	pending := map[string]bool{}
	for to, from := range d.movedFrom {
		if inFolder(to) {
			delete(d.movedFrom, to)
			delete(d.synced, from)
		} else {
			pending[from] = true
		}
	}
	maps.DeleteFunc(d.synced, func(name string, _ *inode) bool { return inFolder(name) && !pending[name] })
	for name, node := range d.names {
		if inFolder(name) {
			d.synced[name] = node
		}
	}
	return nil
}
