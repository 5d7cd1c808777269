package serve

import (
	"crypto/tls"
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/bcrypt"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/internal/settingsfile"
	"github.com/restante-mq/restante/internal/textfile"
)

// Access is the serve section of a settings file: who may connect, and how. The
// zero value lets anyone in, without TLS.
type Access struct {
	users *users
	tls   *tls.Config
}

// HasUsers reports whether clients must log in.
func (a Access) HasUsers() bool { return a.users != nil }

// HasTLS reports whether connections are encrypted.
func (a Access) HasTLS() bool { return a.tls != nil }

// ParseAccess reads the text of the settings file at path, and loads the
// certificate that it names. Its errors are [factory.ErrSettings].
func ParseAccess(path string, text []byte) (Access, error) {
	access, err := parseAccess(filepath.Dir(path), text)
	if err != nil {
		return Access{}, fmt.Errorf("%s: %w: %w", path, factory.ErrSettings, err)
	}
	return access, nil
}

func parseAccess(folder string, text []byte) (access Access, err error) {
	sections, err := settingsfile.Sections(text)
	if err != nil {
		return access, err
	}
	fields, err := settingsfile.Fields(sections[settingsfile.Serve], "serve", "users", "tls")
	if err != nil {
		return access, err
	}
	if access.users, err = parseUsers(fields["users"]); err != nil || settingsfile.IsAbsent(fields["tls"]) {
		return access, err
	}
	access.tls, err = parseTLS(folder, fields["tls"])
	return access, err
}

// parseUsers returns nil if there are none.
func parseUsers(list *settingsfile.Node) (*users, error) {
	items, err := settingsfile.List(list, "serve.users", "users")
	if err != nil || len(items) == 0 {
		return nil, err
	}
	passwords := map[string]password{}
	for _, item := range items {
		name, secret, err := parseUser(item)
		if err != nil {
			return nil, err
		}
		if _, taken := passwords[name]; taken {
			return nil, settingsfile.FaultAt(item, "serve.users already has a user named %q", name)
		}
		passwords[name] = secret
	}
	return newUsers(passwords), nil
}

func parseUser(node *settingsfile.Node) (name string, secret password, err error) {
	texts, err := settingsfile.Texts(node, "a user", "name", "password", "passwordHash")
	if err != nil {
		return "", password{}, err
	}
	name, plain, hash := texts["name"], texts["password"], texts["passwordHash"]
	var problem string
	switch {
	case name == "":
		problem = "the user's name is missing or empty"
	case (plain == "") == (hash == ""):
		problem = "a user needs exactly one of password and passwordHash, and it may not be empty"
	case isBcrypt(plain):
		problem = "the password is a bcrypt hash; give it as passwordHash"
	case plain != "":
		return name, plainPassword(plain), nil
	case !isBcrypt(hash):
		problem = "passwordHash is not a bcrypt hash, which has 60 characters and begins with $2"
	default:
		return name, password{bcrypt: []byte(hash)}, nil
	}
	return "", password{}, settingsfile.FaultAt(node, "%s", problem)
}

func isBcrypt(text string) bool {
	_, err := bcrypt.Cost([]byte(text))
	return err == nil && len(text) == 60 && strings.HasPrefix(text, "$2")
}

func parseTLS(folder string, node *settingsfile.Node) (*tls.Config, error) {
	keys := []string{"certificate", "key"}
	paths, err := settingsfile.Texts(node, "serve.tls", keys...)
	if err != nil {
		return nil, err
	}
	for _, key := range keys {
		// A private key pasted in place of its path must not be quoted as a missing file.
		if path := paths[key]; path == "" || strings.Contains(path, "-----BEGIN") {
			return nil, settingsfile.FaultAt(node, "serve.tls.%s must be the path of a PEM file", key)
		} else if !filepath.IsAbs(path) {
			paths[key] = filepath.Join(folder, path)
		}
	}
	certificate, err := textfile.KeyPair(paths["certificate"], paths["key"])
	if err != nil {
		return nil, settingsfile.FaultAt(node, "serve.tls: %v", err)
	}
	return &tls.Config{Certificates: []tls.Certificate{certificate}, MinVersion: tls.VersionTLS12}, nil
}
