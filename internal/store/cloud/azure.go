package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"

	"streamer/internal/store"
)

// azure is objects through Azure's own client. gocloud would respell the % in a
// partition's folder, where no other reader could find it, and panics if a slow copy's status cannot be read.
type azure struct{ container *container.Client }

func isAzureNotFound(err error) bool {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	return ok && response.StatusCode == http.StatusNotFound
}

func (a azure) stat(ctx context.Context, key string) (store.Info, error) {
	properties, err := a.container.NewBlobClient(key).GetProperties(ctx, nil)
	if err != nil {
		return store.Info{}, err
	}
	if status := properties.CopyStatus; status != nil && *status != blob.CopyStatusTypeSuccess {
		return store.Info{}, kindError{fmt.Errorf("the copy to %s is %s", key, *status), store.ErrNotFound}
	}
	return store.Info{Size: *properties.ContentLength, Modified: *properties.LastModified}, nil
}

func (a azure) read(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	response, err := a.container.NewBlobClient(key).DownloadStream(ctx, &blob.DownloadStreamOptions{Range: blob.HTTPRange{Offset: offset, Count: length}})
	return response.Body, err
}

// copy never starts over a copy that is whole or under way: a blob is empty while it is being copied to.
func (a azure) copy(ctx context.Context, from, to string) error {
	target, unchanged := a.container.NewBlobClient(to), &blob.ModifiedAccessConditions{IfNoneMatch: new(azcore.ETagAny)}
	for {
		if unchanged != nil {
			started, err := target.StartCopyFromURL(ctx, a.container.NewBlobClient(from).URL(),
				&blob.StartCopyFromURLOptions{AccessConditions: &blob.AccessConditions{ModifiedAccessConditions: unchanged}})
			if err == nil && started.CopyStatus != nil && *started.CopyStatus == blob.CopyStatusTypeSuccess {
				return nil
			} else if err != nil && !bloberror.HasCode(err, bloberror.BlobAlreadyExists, bloberror.ConditionNotMet, bloberror.TargetConditionNotMet, bloberror.PendingCopyOperation) {
				return err
			}
		}
		properties, err := target.GetProperties(ctx, nil)
		if err != nil || properties.CopyStatus == nil || *properties.CopyStatus == blob.CopyStatusTypeSuccess {
			return err
		}
		if unchanged = nil; *properties.CopyStatus != blob.CopyStatusTypePending {
			unchanged = &blob.ModifiedAccessConditions{IfMatch: properties.ETag}
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (a azure) delete(ctx context.Context, key string) error {
	_, err := a.container.NewBlobClient(key).Delete(ctx, nil)
	return err
}
