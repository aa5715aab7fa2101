package config

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"os"
)

// TLS configures encryption. `tls: true` stands for {enabled: true}, and any other key implies it.
type TLS struct {
	Place
	Enabled            *bool  `yaml:"enabled,short" help:"false turns it off"`
	CA                 string `yaml:"ca" help:"A PEM file of the authorities to trust"`
	Cert               string `yaml:"cert" help:"The client's certificate, a PEM file"`
	Key                string `yaml:"key" help:"The client's key, a PEM file"`
	ServerName         string `yaml:"server_name" help:"The name to expect in the server's certificate"`
	InsecureSkipVerify bool   `yaml:"insecure_skip_verify" help:"Accept any certificate"`
}

// On reports whether connections use TLS.
func (t *TLS) On() bool { return t.keys != nil && (t.Enabled == nil || *t.Enabled) }

// Load reads the files.
func (t *TLS) Load() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12, ServerName: t.ServerName, InsecureSkipVerify: t.InsecureSkipVerify} //nolint:gosec // only if the user asks
	if t.CA != "" {
		pem, err := os.ReadFile(t.CA)
		if err != nil {
			return nil, err
		}
		if settings.RootCAs = x509.NewCertPool(); !settings.RootCAs.AppendCertsFromPEM(pem) {
			return nil, errors.New(t.CA + " holds no PEM certificate; convert a Java or PKCS#12 store with keytool or openssl")
		}
	}
	if t.Cert == "" {
		return settings, nil
	}
	// Read for each connection, so that a renewed certificate is used.
	settings.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		certificate, err := tls.LoadX509KeyPair(t.Cert, t.Key)
		return &certificate, err
	}
	_, err := settings.GetClientCertificate(nil)
	return settings, err
}
