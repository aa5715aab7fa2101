package consumer

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// member is a static identity in a consumer group. A process that restarts takes
// its old one, and so gets its partitions back without waiting out a session.
//
// Identities are files in the user's cache, each locked by the process that uses it.
type member struct {
	group, id string
	lock      *flock.Flock
}

// claimMember returns the first identity that no live process holds, or nil if there is nowhere to keep one.
func claimMember(group string) *member {
	const mostOnOneMachine, idLength = 256, 26
	host, _ := os.Hostname() // in the name because a home or an image may be shared
	folder, err := os.UserCacheDir()
	if folder = filepath.Join(folder, "streamer", "members"); err != nil || os.MkdirAll(folder, 0o700) != nil {
		return nil
	}
	for slot := range mostOnOneMachine {
		path := filepath.Join(folder, fmt.Sprintf("%.8x-%d", sha256.Sum256([]byte(host+"/"+group)), slot))
		lock := flock.New(path)
		if locked, err := lock.TryLock(); err != nil {
			return nil
		} else if !locked {
			continue
		}
		m := &member{group: group, lock: lock}
		id, err := os.ReadFile(path)
		if err == nil && len(id) != idLength {
			id = []byte(rand.Text())
			err = os.WriteFile(path, id, 0o600)
		}
		if m.id = "streamer-" + string(id); err != nil {
			m.release()
			return nil
		}
		return m
	}
	return nil
}

func (m *member) release() { _ = m.lock.Unlock() } // the lock also ends with the process
