package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"
)

// FileSystem is the system calls that Disk makes, so that a test can lose what was not synced.
// Names are keys, and "." is the root.
type FileSystem interface {
	Open(name string) (Reader, error)
	Walk(folder string) ([]Info, error)
	// Folders lists a folder and those under it, parents first.
	Folders(folder string) ([]string, error)
	Create(name string) (File, error)
	Link(from, to string) error
	Rename(from, to string) error
	Remove(name string) error
	// MakeFolder makes a folder and its parents.
	MakeFolder(name string) error
	SyncFolder(name string) error
}

// File is a file open for writing.
type File interface {
	io.WriteCloser
	Sync() error
}

// Folder is the FileSystem at a path of this machine.
type Folder string

func (f Folder) path(name string) string { return filepath.Join(string(f), filepath.FromSlash(name)) }

type sizedFile struct {
	*os.File
	info fs.FileInfo
}

func (f sizedFile) Size() int64         { return f.info.Size() }
func (f sizedFile) Modified() time.Time { return f.info.ModTime() }

// Open implements FileSystem.
func (f Folder) Open(name string) (Reader, error) {
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return sizedFile{file, info}, nil
}

// Walk implements FileSystem.
func (f Folder) Walk(folder string) (files []Info, err error) {
	err = fs.WalkDir(os.DirFS(string(f)), folder, func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = os.Stat(f.path(key)); err == nil && info.Mode().IsRegular() { // through a link
				files = append(files, Info{Key: key, Size: info.Size(), Modified: info.ModTime()})
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return files, err
}

// Folders implements FileSystem.
func (f Folder) Folders(folder string) (folders []string, err error) {
	err = fs.WalkDir(os.DirFS(string(f)), folder, func(key string, entry fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		} else if err == nil && entry.IsDir() {
			folders = append(folders, key)
		}
		return err
	})
	return folders, err
}

// Create implements FileSystem.
func (f Folder) Create(name string) (File, error) {
	return os.OpenFile(f.path(name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
}

// Link implements FileSystem.
func (f Folder) Link(from, to string) error { return os.Link(f.path(from), f.path(to)) }

// Rename implements FileSystem.
func (f Folder) Rename(from, to string) error { return os.Rename(f.path(from), f.path(to)) }

// Remove implements FileSystem.
func (f Folder) Remove(name string) error { return os.Remove(f.path(name)) }

// MakeFolder implements FileSystem.
func (f Folder) MakeFolder(name string) error {
	root, err := filepath.Abs(string(f))
	if err != nil {
		return err
	}
	var parents []string // of the folders up to the root that are about to be made
	for ; isMissing(root); root = filepath.Dir(root) {
		parents = append(parents, filepath.Dir(root))
	}
	err = os.MkdirAll(f.path(name), 0o777)
	for i := 0; i < len(parents) && err == nil; i++ {
		err = Folder(parents[i]).SyncFolder(".")
	}
	return err
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// SyncFolder implements FileSystem.
func (f Folder) SyncFolder(name string) error {
	folder, err := os.Open(f.path(name))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
