// Package textfile reads the text files that users give, however an editor saved them.
package textfile

import (
	"crypto/tls"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Decode drops a byte order mark, and turns the UTF-16 that one announces into
// UTF-8. Without a mark the bytes stay as they are.
func Decode(file []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	return text, err
}

// Read is [os.ReadFile] and then [Decode].
func Read(path string) ([]byte, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(file)
}

// KeyPair is [tls.LoadX509KeyPair] through [Read].
func KeyPair(certificatePath, keyPath string) (tls.Certificate, error) {
	certificate, err := Read(certificatePath)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := Read(keyPath)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(certificate, key)
}
