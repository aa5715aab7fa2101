// Package identity gets the credentials that Azure and AWS give a machine, by each SDK's usual search.
package identity

import (
	"context"
	"sync"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	saslaws "github.com/twmb/franz-go/pkg/sasl/aws"
)

// Machine implements consumer.Identity. It looks for nothing until it is asked.
type Machine struct {
	azure func() (*azidentity.DefaultAzureCredential, error)
	aws   func() (aws.Config, error)
}

// New returns this machine's identity.
func New() *Machine {
	return &Machine{
		azure: sync.OnceValues(func() (*azidentity.DefaultAzureCredential, error) { return azidentity.NewDefaultAzureCredential(nil) }),
		aws:   sync.OnceValues(func() (aws.Config, error) { return config.LoadDefaultConfig(context.Background()) }),
	}
}

// EntraToken returns an access token for a scope.
func (m *Machine) EntraToken(ctx context.Context, scope string) (string, error) {
	credential, err := m.azure()
	if err != nil {
		return "", err
	}
	token, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{scope}})
	return token.Token, err
}

// AWS returns the keys that sign a request to MSK.
func (m *Machine) AWS(ctx context.Context) (saslaws.Auth, error) {
	settings, err := m.aws()
	if err != nil {
		return saslaws.Auth{}, err
	}
	keys, err := settings.Credentials.Retrieve(ctx)
	return saslaws.Auth{AccessKey: keys.AccessKeyID, SecretKey: keys.SecretAccessKey, SessionToken: keys.SessionToken}, err
}
