//go:build peers

package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"streamer/internal/peers"
)

func init() {
	shared := sync.OnceValues(func() (*peers.Server, error) {
		dir, err := os.MkdirTemp("", "streamer-kafka-")
		if err != nil {
			return nil, err
		}
		broker, err := peers.Kafka(dir, "auto.create.topics.enable=false")
		if err == nil {
			afterAll = append(afterAll, broker.Kill, func() { os.RemoveAll(dir) })
		}
		return broker, err
	})
	anyBroker = func(t *testing.T) string {
		t.Helper()
		broker, err := shared()
		if err != nil {
			t.Fatal(err)
		}
		return broker.Address
	}
}

func TestApacheKafkaAuthentication(t *testing.T) {
	c, s := newCertificate(t), newSite(t, "")
	key, _ := os.ReadFile(c.keyFile)
	cert, _ := os.ReadFile(c.certFile)
	port, controller, mutual, secured := peers.FreePort(), peers.FreePort(), freeAddress(), freeAddress()
	listeners := "PLAINTEXT://127.0.0.1:" + port + ",SSL://" + mutual + ",SASL_SSL://" + secured
	const login = "listener.name.sasl_ssl.%s.sasl.jaas.config=org.apache.kafka.common.security.%sLoginModule required %s;"
	broker, err := peers.KafkaAt(s.dir, port, controller,
		"listeners="+listeners+",CONTROLLER://127.0.0.1:"+controller, "advertised.listeners="+listeners,
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+s.write("both.pem", string(key)+string(cert)),
		"ssl.truststore.type=PEM", "ssl.truststore.location="+c.certFile, "listener.name.ssl.ssl.client.auth=required",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
		fmt.Sprintf(login, "plain", "plain.Plain", `user_u="password"`), fmt.Sprintf(login, "scram-sha-256", "scram.Scram", ""),
		fmt.Sprintf(login, "scram-sha-512", "scram.Scram", ""), fmt.Sprintf(login, "oauthbearer", "oauthbearer.OAuthBearer", `unsecuredLoginStringClaim_sub="broker"`))
	s.check(err)
	defer broker.Kill()
	p := newTopic(t, broker.Address, 1)
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		_, err := p.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "u", Mechanism: mechanism, Iterations: 4096, Password: "password"}})
		p.check(err)
	}
	var token []string
	for _, part := range []string{`{"alg":"none"}`, fmt.Sprintf(`{"sub":"u","exp":%d}`, time.Now().Add(time.Hour).Unix()), ""} {
		token = append(token, base64.RawURLEncoding.EncodeToString([]byte(part)))
	}
	p.broker = secured
	for _, sasl := range []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer, token: " + strings.Join(token, ".")} {
		p.read(fmt.Sprintf("tls: {ca: %s}, sasl: {mechanism: %s, username: u, password: password}", c.certFile, sasl), "")
		p.send(2)
		p.drain()
	}
	p.read(fmt.Sprintf("tls: {ca: %s}, sasl: {mechanism: plain, username: u, password: wrong}", c.certFile), "")
	p.start("run").await("check the credentials").stop()
	p.broker = mutual
	p.read(fmt.Sprintf("tls: {ca: %s, cert: %[1]s, key: %s}", c.certFile, c.keyFile), "")
	p.send(2)
	p.drain()
	p.wantAll()
}
