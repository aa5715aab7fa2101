// Package cloud is a store.Store in S3, Azure Blob Storage or Google Cloud Storage.
package cloud

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"gocloud.dev/blob"
	"gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob" // gs://
	_ "gocloud.dev/blob/s3blob"  // s3://

	"streamer/internal/store"
)

// Secrets returns the environment's values that no output may show.
func Secrets() (values []string) {
	for _, name := range secretVariables {
		values = append(values, os.Getenv(name))
	}
	return values
}

var secretVariables = []string{
	"AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_STORAGE_KEY", "AZURE_STORAGE_SAS_TOKEN",
	"AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGEBLOB_CONNECTIONSTRING", "AZURE_CLIENT_SECRET",
}

const checksumOption = "response_checksum_validation"

var errAddress = errors.New("write a folder, s3://BUCKET/PREFIX, gs://BUCKET/PREFIX, azblob://CONTAINER/PREFIX, " +
	"abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PREFIX, or an Azure container's https:// address")

// Open returns the store at an address. It makes no request.
func Open(ctx context.Context, address string) (store.Store, error) {
	u, err := url.Parse(address)
	if err != nil { // whose text would quote a signature
		return nil, errAddress
	}
	if u, err = asBucketURL(u); err != nil {
		return nil, err
	}
	prefix := strings.Trim(u.Path, "/")
	if u.Path, u.RawPath = "", ""; prefix != "" {
		prefix += "/"
	}
	var bucket *blob.Bucket
	if strings.HasPrefix(u.Scheme, "http") {
		name, rest, _ := strings.Cut(prefix, "/")
		u.Path = name
		if isEmulator(u) { // whose account is in the path
			name, rest, _ = strings.Cut(rest, "/")
			u.Path += "/" + name
		}
		client, clientErr := container.NewClientWithNoCredential(u.String(), nil)
		if prefix = rest; clientErr != nil || name == "" {
			return nil, errAddress
		}
		bucket, err = azureblob.OpenBucket(ctx, client, nil)
	} else {
		// Pages carry their own checksums, and the SDK would log each range that has none of its kind.
		if query := u.Query(); u.Scheme == "s3" && !query.Has(checksumOption) {
			query.Set(checksumOption, "when_required")
			u.RawQuery = query.Encode()
		}
		bucket, err = blob.OpenBucket(ctx, u.String())
	}
	if err != nil {
		return nil, err
	}
	return New(bucket, prefix), nil
}

func isEmulator(u *url.URL) bool {
	return u.Hostname() == "localhost" || net.ParseIP(u.Hostname()) != nil
}

// asBucketURL spells Azure's own addresses as gocloud's, or as https:// if they carry a signature.
func asBucketURL(u *url.URL) (*url.URL, error) {
	signed := u.Query().Has("sig")
	switch u.Scheme {
	case "s3", "gs", "azblob":
		if u.Host == "" || u.User != nil {
			return nil, errAddress
		}
		return u, nil
	case "abfss", "abfs", "wasbs":
		if u.User.Username() == "" {
			return nil, errAddress
		}
		u = &url.URL{Scheme: "https", Host: u.Host, Path: "/" + u.User.Username() + u.Path, RawQuery: u.RawQuery}
	case "https":
	case "http":
		if !signed || !isEmulator(u) {
			return nil, errAddress
		}
	default:
		return nil, errAddress
	}
	// An account with a hierarchical namespace serves the same files through its blob endpoint.
	if u.Host = strings.Replace(u.Host, ".dfs.", ".blob.", 1); signed {
		return u, nil
	}
	account, domain, _ := strings.Cut(u.Host, ".")
	name, prefix, _ := strings.Cut(strings.TrimPrefix(u.Path, "/"), "/")
	if !strings.HasPrefix(domain, "blob.") || name == "" {
		return nil, errAddress
	}
	return &url.URL{Scheme: "azblob", Host: name, Path: "/" + prefix, RawQuery: url.Values{"storage_account": {account}, "domain": {domain}}.Encode()}, nil
}

// ReadersURL spells a store's address as DuckDB and other readers take it, without options or secrets.
func ReadersURL(address string) (string, error) {
	u, err := url.Parse(address)
	if err != nil {
		return "", errAddress
	}
	if u, err = asBucketURL(u); err != nil {
		return "", err
	}
	scheme, host, path := u.Scheme, u.Host, strings.TrimRight(u.Path, "/")
	switch options := u.Query(); {
	case scheme == "azblob" && options.Has("storage_account") && strings.HasPrefix(options.Get("domain"), "blob."):
		scheme, host, path = "az", options.Get("storage_account")+"."+options.Get("domain"), "/"+host+path
	case scheme == "azblob", scheme == "https":
		scheme = "az"
	}
	return scheme + "://" + host + path, nil
}
