package peers

import (
	"context"
	"encoding/base64"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// Bucket is a store with an empty bucket or container.
type Bucket struct {
	*Server
	// Env has the credentials, for streamer and for the outside readers.
	Env []string
	// URL returns a lake's address, through a given HOST:PORT.
	URL func(address, prefix string) string
}

const bucketName = "lakes"

// MinIO starts an S3 server with its data in dir.
func MinIO(dir string) (*Bucket, error) {
	const user, password = "streamer-test", "streamer-test-password"
	s := &Server{Address: "127.0.0.1:" + FreePort(), log: filepath.Join(dir, "minio.log")}
	s.args = []string{"minio", "--certs-dir", filepath.Join(dir, "certs"), "server", "--quiet", "--address", s.Address, filepath.Join(dir, "minio")}
	s.env = []string{"MINIO_ROOT_USER=" + user, "MINIO_ROOT_PASSWORD=" + password, "MINIO_UPDATE=off", "MINIO_CALLHOME_ENABLE=off", "MINIO_BROWSER=off"}
	client := s3.New(s3.Options{
		BaseEndpoint: new("http://" + s.Address), UsePathStyle: true, Region: "us-east-1", RetryMaxAttempts: 1,
		Credentials: credentials.NewStaticCredentialsProvider(user, password, ""),
	})
	s.ready = func(ctx context.Context) error {
		_, _ = client.CreateBucket(ctx, &s3.CreateBucketInput{Bucket: new(bucketName)}) // it is there after a restart
		_, err := client.HeadBucket(ctx, &s3.HeadBucketInput{Bucket: new(bucketName)})
		return err
	}
	return &Bucket{
		Server: s,
		Env: []string{
			"AWS_ACCESS_KEY_ID=" + user, "AWS_SECRET_ACCESS_KEY=" + password, "AWS_REGION=us-east-1", "AWS_EC2_METADATA_DISABLED=true",
			"PEER_S3_ENDPOINT=http://" + s.Address,
		},
		URL: func(address, prefix string) string {
			return "s3://" + bucketName + "/" + prefix + "?use_path_style=true&endpoint=http://" + address
		},
	}, s.Start()
}

// Azurite starts an Azure Blob server with its data in dir. It also returns the container's address with a SAS token.
func Azurite(dir string) (_ *Bucket, signed func(prefix string) string, _ error) {
	const account = "streamertest"
	key, port := base64.StdEncoding.EncodeToString([]byte("a key that opens only this test")), FreePort()
	s := &Server{Address: "127.0.0.1:" + port, log: filepath.Join(dir, "azurite.log"), env: []string{"AZURITE_ACCOUNTS=" + account + ":" + key}}
	s.args = []string{"azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port, "--location", dir, "--silent", "--disableTelemetry", "--skipApiVersionCheck"}
	credential, err := container.NewSharedKeyCredential(account, key)
	if err != nil {
		return nil, nil, err
	}
	client, err := container.NewClientWithSharedKeyCredential("http://"+s.Address+"/"+account+"/"+bucketName, credential,
		&container.ClientOptions{ClientOptions: policy.ClientOptions{Retry: policy.RetryOptions{MaxRetries: -1}}})
	if err != nil {
		return nil, nil, err
	}
	address, err := client.GetSASURL(sas.ContainerPermissions{Read: true, Add: true, Create: true, Write: true, Delete: true, List: true}, time.Now().Add(time.Hour), nil)
	if err != nil {
		return nil, nil, err
	}
	s.ready = func(ctx context.Context) error {
		_, _ = client.Create(ctx, nil) // it is there after a restart
		_, err := client.GetProperties(ctx, nil)
		return err
	}
	return &Bucket{
		Server: s,
		Env:    []string{"AZURE_STORAGE_ACCOUNT=" + account, "AZURE_STORAGE_KEY=" + key, "PEER_AZURE_ENDPOINT=http://" + s.Address + "/" + account},
		URL: func(address, prefix string) string {
			return "azblob://" + bucketName + "/" + prefix + "?protocol=http&localemu=true&domain=" + address
		},
	}, func(prefix string) string { return strings.Replace(address, "?", "/"+prefix+"?", 1) }, s.Start()
}

// Proxy passes HTTP requests on to a server, calling before on each. It returns its HOST:PORT.
func Proxy(to string, before func(*http.Request)) (address string, stop func()) {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: to})
	forward.Transport, forward.ErrorLog = &http.Transport{MaxIdleConnsPerHost: 256}, log.New(io.Discard, "", 0)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		before(r)
		forward.ServeHTTP(w, r)
	}))
	return server.Listener.Addr().String(), server.Close
}
