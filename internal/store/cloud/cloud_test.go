package cloud

import (
	"net/url"
	"testing"

	"gocloud.dev/blob/memblob"

	"streamer/internal/store/storetest"
)

func TestInMemory(t *testing.T) { storetest.Run(t, New(memblob.OpenBucket(nil), "some/prefix/")) }

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"s3://b/p?region=eu-west-1":                        "s3://b/p?region=eu-west-1",
		"abfss://c@acct.dfs.core.windows.net/a/b":          "azblob://c/a/b?domain=blob.core.windows.net&storage_account=acct",
		"abfss://c@acct.dfs.core.windows.net/p?sv=1&sig=x": "https://acct.blob.core.windows.net/c/p?sv=1&sig=x",
		"https://acct.blob.core.windows.net/c":             "azblob://c/?domain=blob.core.windows.net&storage_account=acct",
		"http://acct.blob.core.windows.net/c?sig=x":        "",
		"abfss://acct.dfs.core.windows.net/c":              "",
		"s3://key:secret@b/p":                              "",
		"ftp://host/p":                                     "",
	} {
		u, _ := url.Parse(address)
		if got, err := asBucketURL(u); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s: got %v, %v; want %q", address, got, err, want)
		}
	}
}
