package consumer

import (
	"context"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/aws"
	"github.com/twmb/franz-go/pkg/sasl/oauth"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"streamer/internal/config"
)

// Identity is the credentials that a cloud gives this machine.
type Identity interface {
	EntraToken(ctx context.Context, scope string) (string, error)
	AWS(ctx context.Context) (aws.Auth, error)
}

// Connection returns the client options that reach a source's brokers. It reads files, and opens no connection.
func Connection(source *config.Source, identity Identity) ([]kgo.Opt, error) {
	k := source.Kafka
	options := []kgo.Opt{kgo.SeedBrokers(k.Brokers...), kgo.ClientID("streamer"), kgo.DisableClientMetrics()}
	// New partitions and topics are found when metadata is renewed. Event Hubs also cuts a connection that is idle for 4 minutes.
	options = append(options, kgo.MetadataMaxAge(10*time.Second), kgo.MetadataMinAge(time.Second))
	if source.EventHubs != nil {
		options = append(options, kgo.RequestTimeoutOverhead(time.Minute)) // it throttles by answering late
	}
	if k.TLS.On() {
		settings, err := k.TLS.Load()
		if err != nil {
			return nil, k.TLS.Errorf("tls: %v", err)
		}
		options = append(options, kgo.DialTLSConfig(settings))
	}
	if k.SASL.Mechanism != "" {
		options = append(options, kgo.SASL(mechanism(&k.SASL, identity)))
	}
	return options, nil
}

func mechanism(s *config.SASL, identity Identity) sasl.Mechanism {
	switch s.Mechanism {
	case config.Plain:
		return plain.Auth{User: s.Username, Pass: s.Password}.AsMechanism()
	case config.Scram256:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha256Mechanism()
	case config.Scram512:
		return scram.Auth{User: s.Username, Pass: s.Password}.AsSha512Mechanism()
	case config.MSKIAM:
		return aws.ManagedStreamingIAM(identity.AWS)
	default:
		token := bearerToken(s, identity)
		return oauth.Oauth(func(ctx context.Context) (oauth.Auth, error) {
			text, err := token(ctx)
			return oauth.Auth{Token: strings.TrimSpace(text)}, err
		})
	}
}

func bearerToken(s *config.SASL, identity Identity) func(context.Context) (string, error) {
	switch {
	case s.EntraScope != "":
		return func(ctx context.Context) (string, error) { return identity.EntraToken(ctx, s.EntraScope) }
	case s.TokenFile != "":
		return func(context.Context) (string, error) {
			text, err := os.ReadFile(s.TokenFile)
			return string(text), err
		}
	case s.TokenURL != "":
		client := clientcredentials.Config{ClientID: s.ClientID, ClientSecret: s.ClientSecret, TokenURL: s.TokenURL, Scopes: s.Scopes}
		tokens := client.TokenSource(context.WithValue(context.Background(), oauth2.HTTPClient, &http.Client{Timeout: 30 * time.Second}))
		return func(context.Context) (string, error) {
			token, err := tokens.Token()
			if err != nil {
				return "", err
			}
			return token.AccessToken, nil
		}
	default:
		return func(context.Context) (string, error) { return s.Token, nil }
	}
}
