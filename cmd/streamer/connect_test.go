package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// certificate is self-signed for loopback, and serves as authority, server and client.
type certificate struct {
	certFile, keyFile string
	config            *tls.Config
}

func newCertificate(t *testing.T) certificate {
	t.Helper()
	s := newSite(t, "")
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	s.check(err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	s.check(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	s.check(err)
	c := certificate{
		certFile: s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed}))),
		keyFile:  s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}))),
	}
	pair, err := tls.LoadX509KeyPair(c.certFile, c.keyFile)
	s.check(err)
	trusted := x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	c.config = &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: trusted, ClientCAs: trusted, MinVersion: tls.VersionTLS12}
	return c
}

// wantHidden requires a secret to be in no output and in no file of the lake.
func (s *site) wantHidden(secret string, p *process) {
	s.Helper()
	text := p.log()
	_ = filepath.WalkDir(s.path("lake"), func(path string, _ fs.DirEntry, _ error) error {
		content, _ := os.ReadFile(path)
		text += string(content)
		return nil
	})
	if strings.Contains(text, secret) {
		s.Errorf("%s was shown", secret)
	}
}

func TestMutualTLS(t *testing.T) {
	t.Parallel()
	c := newCertificate(t)
	c.config.ClientAuth = tls.RequireAndVerifyClientCert
	p := newTopic(t, startFake(t, kfake.TLS(c.config)).ListenAddrs()[0], 1, kgo.DialTLSConfig(c.config))
	p.send(3)
	for settings, hint := range map[string]string{"tls: true": "check tls", "tls: {ca: " + c.certFile + "}": "tls", "": "needs tls or sasl"} {
		p.read(settings, "")
		p.start("run").await(hint).stop()
	}
	p.read(fmt.Sprintf("tls: {ca: %s, cert: %[1]s, key: %s}", c.certFile, c.keyFile), "")
	p.drain()
	p.wantAll()
	p.read("tls: {ca: missing.pem}", "")
	p.fails(exitUsage, "missing.pem", "check")
}

func TestSASL(t *testing.T) {
	t.Parallel()
	const password = "correct-horse"
	for name, mechanism := range map[string]sasl.Mechanism{
		"PLAIN":         plain.Auth{User: "u", Pass: password}.AsMechanism(),
		"SCRAM-SHA-256": scram.Auth{User: "u", Pass: password}.AsSha256Mechanism(),
		"SCRAM-SHA-512": scram.Auth{User: "u", Pass: password}.AsSha512Mechanism(),
	} {
		p := newTopic(t, startFake(t, kfake.EnableSASL(), kfake.Superuser(name, "u", password)).ListenAddrs()[0], 1, kgo.SASL(mechanism))
		p.send(3)
		p.read("sasl: {mechanism: "+name+", username: u, password: '${PASSWORD}'}", "")
		p.env = []string{"PASSWORD=wrong-" + password}
		refused := p.start("run", "--log-level", "debug").await("the credentials")
		refused.stop()
		p.wantHidden(password, refused)
		p.env = []string{"PASSWORD=" + password}
		p.wantHidden(password, p.start("run", "--drain", "--log-level", "debug").succeed())
		p.read("", "")
		p.wantAll()
	}
}

// acceptSASL makes a fake broker take a mechanism that it lacks, from a client whose first message has all the words.
func acceptSASL(cluster *kfake.Cluster, mechanism, reply string, words ...string) {
	cluster.ControlKey(int16(kmsg.SASLHandshake), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return request.ResponseKind(), nil, request.(*kmsg.SASLHandshakeRequest).Mechanism == mechanism
	})
	cluster.ControlKey(int16(kmsg.SASLAuthenticate), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.SASLAuthBytes = []byte(reply)
		for _, word := range words {
			if !strings.Contains(string(request.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes), word) {
				return nil, fmt.Errorf("no %s", word), true
			}
		}
		return response, nil, true
	})
}

func TestOAuthBearer(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "client" || secret != "client-secret" || r.FormValue("scope") != "kafka" {
			http.Error(w, "we do not know the secret "+secret+r.FormValue("client_secret"), http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"access_token":"the-token","expires_in":3600}`)
	}))
	defer issuer.Close()
	cluster := startFake(t)
	p := newTopic(t, cluster.ListenAddrs()[0], 1)
	acceptSASL(cluster, "OAUTHBEARER", "", "auth=Bearer the-token\x01")
	issued := "token_url: '" + issuer.URL + "', scopes: [kafka], client_id: client, client_secret: "
	for _, way := range []string{"token: the-token", "token_file: " + p.write("token", "the-token\n"), issued + "client-secret"} {
		p.read("sasl: {mechanism: oauthbearer, "+way+"}", "")
		p.send(1)
		p.drain()
	}
	p.wantAll()
	p.read("sasl: {mechanism: oauthbearer, "+issued+"echoed-secret}", "")
	p.wantHidden("echoed-secret", p.start("run").await("we do not know the secret [hidden]"))
}

func TestMSKIAM(t *testing.T) {
	t.Parallel()
	cluster := startFake(t)
	p := newTopic(t, cluster.ListenAddrs()[0], 1)
	acceptSASL(cluster, "AWS_MSK_IAM", `{"version":"2020_10_22"}`, `"kafka-cluster:Connect"`, `"AKIDTEST/`, "/eu-west-1/kafka-cluster/aws4_request")
	p.env = []string{"AWS_ACCESS_KEY_ID=AKIDTEST", "AWS_SECRET_ACCESS_KEY=aws-secret", "AWS_REGION=eu-west-1"}
	p.read("sasl: aws-msk-iam", "")
	p.send(3)
	p.wantHidden("aws-secret", p.start("run", "--drain").succeed())
	p.wantAll()
}

// eventHubsVersions are the highest that the service is reported to offer. They have no topic ids and no fetch sessions.
func eventHubsVersions() kfake.Opt {
	versions := kversion.V2_8_0()
	for key, most := range map[kmsg.Key]int16{kmsg.Fetch: 6, kmsg.Metadata: 5, kmsg.Produce: 7, kmsg.ListOffsets: 2, kmsg.ApiVersions: 3, kmsg.DeleteRecords: -1} {
		versions.SetMaxKeyVersion(int16(key), most)
	}
	return kfake.MaxVersions(versions)
}

// newEventHub returns a topic on a stand-in for Event Hubs.
func newEventHub(t *testing.T, partitions int32) (p *topic, connection string, c certificate) {
	t.Helper()
	c, port := newCertificate(t), freeAddress()
	connection = "Endpoint=sb://" + port + "/;SharedAccessKeyName=listen;SharedAccessKey=hub+key/x="
	startFake(t, kfake.NumBrokers(1), kfake.TLS(c.config), eventHubsVersions(), kfake.EnableSASL(), kfake.Superuser("PLAIN", "$ConnectionString", connection),
		kfake.ListenFn(func(network, _ string) (net.Listener, error) { return net.Listen(network, port) }))
	return newTopic(t, port, partitions, kgo.DialTLSConfig(c.config), kgo.ProducerBatchCompression(kgo.GzipCompression()),
		kgo.SASL(plain.Auth{User: "$ConnectionString", Pass: connection}.AsMechanism())), connection, c
}

func TestEventHubsByConnectionString(t *testing.T) {
	t.Parallel()
	p, connection, c := newEventHub(t, 2)
	p.configure("sources: {events: {event_hubs: {connection_string: '%s', hub: %s, group: %[2]s, tls: {ca: %s}}}}\n%s", connection, p.name, c.certFile, eventTables)
	for range 2 {
		records := p.records(50)
		records[0].Headers = []kgo.RecordHeader{{Key: "region", Value: []byte("\xa1\x04west")}, {Key: "retry", Value: []byte{0x41}}}
		p.produce(records...)
		p.wantHidden("hub+key", p.start("run", "--drain", "--log-level", "debug").succeed())
	}
	p.wantAll()
	p.want(`{"region":"west","retry":"true"}`, "query", "events", "select(.id == 0).headers")
}

func TestEventHubsByEntraIdentity(t *testing.T) {
	t.Parallel()
	// App Service's way of giving an identity, which needs no fixed address.
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"access_token":"for-%s","expires_on":"%d","token_type":"Bearer"}`, r.FormValue("resource"), time.Now().Add(time.Hour).Unix())
	}))
	defer issuer.Close()
	c := newCertificate(t)
	cluster := startFake(t, kfake.TLS(c.config), eventHubsVersions())
	p := newTopic(t, cluster.ListenAddrs()[0], 1, kgo.DialTLSConfig(c.config))
	acceptSASL(cluster, "OAUTHBEARER", "", "auth=Bearer for-https://127.0.0.1\x01")
	p.configure("sources: {events: {event_hubs: {namespace: '%s', hub: %s, group: %[2]s, tls: {ca: %s}}}}\n%s", p.broker, p.name, c.certFile, eventTables)
	p.env = []string{"AZURE_TOKEN_CREDENTIALS=ManagedIdentityCredential", "IDENTITY_ENDPOINT=" + issuer.URL, "IDENTITY_HEADER=test"}
	p.send(3)
	p.start("run", "--drain").succeed()
	p.wantAll()
}
