// Package serverurl has what the URLs of servers have in common.
package serverurl

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/restante-mq/restante/internal/textfile"
)

// Certificates are the PEM files that a DSN names.
type Certificates struct {
	Authority, Certificate, Key string
}

// Given reports whether any is named.
func (c Certificates) Given() bool { return c != Certificates{} }

// Load adds them to config, which may be nil if none is named.
func (c Certificates) Load(config *tls.Config) error {
	if c.Authority != "" {
		pem, err := textfile.Read(c.Authority)
		if err != nil {
			return err
		}
		config.RootCAs = x509.NewCertPool()
		found := config.RootCAs.AppendCertsFromPEM(pem)
		if !found {
			return fmt.Errorf("%s holds no PEM certificate", c.Authority)
		}
	}
	if c.Certificate+c.Key == "" {
		return nil
	}
	pair, err := textfile.KeyPair(c.Certificate, c.Key)
	config.Certificates = []tls.Certificate{pair}
	return err
}
