package consumer

import (
	"errors"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// IsOpenForWriting reports whether some process has the file open to write. It can tell only of
// files that this user owns, on a local file system: there a read lease is refused for just that reason.
func IsOpenForWriting(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close() // which ends the lease
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	var system unix.Statfs_t
	// Network file systems refuse every lease that their server has not delegated.
	isRemote := unix.Fstatfs(int(file.Fd()), &system) != nil || slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(system.Type))
	return errors.Is(err, unix.EAGAIN) && !isRemote
}
