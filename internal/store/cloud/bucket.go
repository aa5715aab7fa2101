package cloud

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/gcerrors"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"streamer/internal/store"
)

// Bucket implements store.Store. Atomicity and durability are the server's.
type Bucket struct {
	bucket  *blob.Bucket
	prefix  string
	objects objects
	// uploading bounds the memory in the SDKs' buffers.
	uploading *semaphore.Weighted
}

// objects is the operations on published extents, whose keys may hold any character.
type objects interface {
	stat(ctx context.Context, key string) (store.Info, error)
	read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	copy(ctx context.Context, from, to string) error
	delete(ctx context.Context, key string) error
}

const (
	// timeout ends a request on a connection that has gone dead. An upload gets more, by its size.
	timeout        = 2 * time.Minute
	slowestUpload  = 256 << 10 // bytes a second
	partBytes      = 5 << 20   // the least that S3 takes
	partsAtOnce    = 3
	uploadingBytes = 2 * (partsAtOnce + 1) * partBytes
	movesAtOnce    = 32
)

// New returns the store under a prefix, which is empty or ends in a slash.
func New(bucket *blob.Bucket, prefix string) *Bucket {
	b := &Bucket{bucket: bucket, prefix: prefix, objects: portable{bucket}, uploading: semaphore.NewWeighted(uploadingBytes)}
	if client := new(*container.Client); bucket.As(client) {
		b.objects = azure{*client}
	}
	return b
}

// translate gives an error the kind that store defines.
func translate(err error) error {
	var kind error
	_, unreachable := errors.AsType[net.Error](err)
	switch code := gcerrors.Code(err); {
	case err == nil, unreachable: // gocloud calls an unknown host "not found"
		return err
	case code == gcerrors.NotFound, isAzureNotFound(err):
		kind = store.ErrNotFound
	case code == gcerrors.FailedPrecondition:
		kind = store.ErrExists
	case code == gcerrors.PermissionDenied:
		kind = fs.ErrPermission
	default:
		return err
	}
	return kindError{err, kind}
}

type kindError struct {
	error
	kind error
}

func (e kindError) Is(target error) bool { return target == e.kind }

// Get implements store.Store.
func (b *Bucket) Get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	data, err := b.bucket.ReadAll(ctx, b.prefix+key)
	return data, translate(err)
}

// Open implements store.Store.
func (b *Bucket) Open(ctx context.Context, key string) (store.Reader, error) {
	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	info, err := b.objects.stat(limited, b.prefix+key)
	if err != nil {
		return nil, translate(err)
	}
	return &reader{ctx: ctx, objects: b.objects, key: b.prefix + key, size: info.Size, modified: info.Modified}, nil
}

// List implements store.Store.
func (b *Bucket) List(ctx context.Context, folder string) (files []store.Info, err error) {
	for token := blob.FirstPageToken; len(token) > 0; {
		var page []*blob.ListObject
		limited, cancel := context.WithTimeout(ctx, timeout)
		page, token, err = b.bucket.ListPage(limited, token, 1000, &blob.ListOptions{Prefix: b.prefix + strings.TrimPrefix(folder+"/", "./")})
		if cancel(); errors.Is(translate(err), store.ErrNotFound) { // a folder cannot be missing, so the bucket is
			return nil, fmt.Errorf("the bucket or container does not exist, or may not be listed: %w", kindError{err, fs.ErrPermission})
		} else if err != nil {
			return nil, translate(err)
		}
		for _, object := range page {
			files = append(files, store.Info{Key: strings.TrimPrefix(object.Key, b.prefix), Size: object.Size, Modified: object.ModTime.Truncate(time.Second)})
		}
	}
	return files, nil
}

// PutIfAbsent implements store.Store.
func (b *Bucket) PutIfAbsent(ctx context.Context, key string, data []byte) (err error) {
	for range 5 {
		err = b.upload(ctx, key, bytes.NewReader(data), int64(len(data)), blob.WriterOptions{IfNotExist: true})
		// S3 says this while another put of the key is under way, and asks for a retry.
		if err == nil || !strings.Contains(err.Error(), "ConditionalRequestConflict") {
			break
		}
	}
	return err
}

// Put implements store.Store.
func (b *Bucket) Put(ctx context.Context, key string, data []byte) error {
	return b.upload(ctx, key, bytes.NewReader(data), int64(len(data)), blob.WriterOptions{})
}

func (b *Bucket) upload(ctx context.Context, key string, content io.Reader, size int64, options blob.WriterOptions) error {
	const smallestPart = 1 << 20
	options.ContentType, options.BufferSize, options.MaxConcurrency = "application/octet-stream", partBytes, partsAtOnce
	if size < smallestPart { // some SDKs allocate a whole part
		options.BufferSize, options.MaxConcurrency = smallestPart, 1
	}
	if weight := min(2*size, (partsAtOnce+1)*partBytes); size >= smallestPart {
		if err := b.uploading.Acquire(ctx, weight); err != nil {
			return err
		}
		defer b.uploading.Release(weight)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout+time.Duration(size/slowestUpload)*time.Second)
	defer cancel()
	return translate(b.bucket.Upload(ctx, b.prefix+key, content, &options))
}

// Move implements store.Store with a copy inside the store.
func (b *Bucket) Move(ctx context.Context, moves []store.Move) error {
	all, ctx := errgroup.WithContext(ctx)
	all.SetLimit(movesAtOnce)
	for _, m := range moves {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, 5*timeout)
			defer cancel()
			err := translate(b.objects.copy(ctx, b.prefix+m.From, b.prefix+m.To))
			if errors.Is(err, store.ErrNotFound) {
				return m.Missed(ctx, b)
			} else if err != nil {
				return err
			}
			return b.Delete(ctx, m.From)
		})
	}
	return all.Wait()
}

// Delete implements store.Store.
func (b *Bucket) Delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	if err := translate(b.objects.delete(ctx, b.prefix+key)); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}

// Settle implements store.Store. What a bucket shows is durable.
func (*Bucket) Settle(context.Context, string) error { return nil }

// portable is objects through gocloud.
type portable struct{ bucket *blob.Bucket }

func (p portable) stat(ctx context.Context, key string) (store.Info, error) {
	attributes, err := p.bucket.Attributes(ctx, key)
	if err != nil {
		return store.Info{}, err
	}
	return store.Info{Size: attributes.Size, Modified: attributes.ModTime}, nil
}

func (p portable) read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	return p.bucket.NewRangeReader(ctx, key, offset, length, nil)
}

func (p portable) copy(ctx context.Context, from, to string) error {
	return p.bucket.Copy(ctx, to, from, nil)
}

func (p portable) delete(ctx context.Context, key string) error { return p.bucket.Delete(ctx, key) }
