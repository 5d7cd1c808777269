package serve

import (
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/restante-mq/restante/adapters/dashboard"
	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/internal/settingsfile"
	"github.com/restante-mq/restante/internal/textfile"
	"github.com/restante-mq/restante/internal/topic"
)

// Access is the serve section of a settings file: who may connect, and how. The
// zero value lets anyone in, without TLS.
type Access struct {
	users *users
	// denied, unless nil, has the names that no client may use, whatever its user's lists say.
	denied *topic.Allowed
	tls    *tls.Config
}

// HasUsers reports whether clients must log in.
func (a Access) HasUsers() bool { return a.users != nil }

// HasTLS reports whether connections are encrypted.
func (a Access) HasTLS() bool { return a.tls != nil }

// WithTLSOf returns the same access, with another's TLS or lack of it.
func (a Access) WithTLSOf(other Access) Access {
	a.tls = other.tls
	return a
}

// maySend reports whether a user may send to a queue or topic with a dotted name.
func (a Access) maySend(user, name string) bool {
	return a.rightsOf(user).send.Covers(name) && (a.denied == nil || !a.denied.Covers(name))
}

// mayReceive reports whether a user may receive from a dotted name, or from all that a pattern matches.
func (a Access) mayReceive(user, pattern string) bool {
	return a.rightsOf(user).receive.Covers(pattern) && (a.denied == nil || !a.denied.Overlaps(pattern))
}

// mayPublish is maySend for an MQTT topic.
func (a Access) mayPublish(user, name string) bool {
	return a.rightsOf(user).send.CoversMQTT(name) && !a.deniesMQTT(name)
}

// maySubscribe is mayReceive for an MQTT topic or filter. A shared subscription counts as its filter.
// One that is only partly denied is allowed, since each message is checked too.
func (a Access) maySubscribe(user, filter string) bool {
	first, rest, _ := strings.Cut(filter, "/")
	if strings.EqualFold(first, "$share") {
		_, filter, _ = strings.Cut(rest, "/")
	}
	return a.rightsOf(user).receive.CoversMQTT(filter) && !a.deniesMQTT(filter)
}

func (a Access) deniesMQTT(filter string) bool { return a.denied != nil && a.denied.CoversMQTT(filter) }

// rightsOf gives an unknown name no rights. If there are no users, every name may use every topic and queue.
func (a Access) rightsOf(name string) rights {
	if a.users == nil {
		return rights{}
	}
	if u := a.users.named[name]; u != nil {
		return u.rights
	}
	return rights{send: topic.Allow(), receive: topic.Allow()}
}

// HasRoles reports whether any user may open the dashboard.
func (a Access) HasRoles() bool {
	return a.users != nil && slices.ContainsFunc(slices.Collect(maps.Values(a.users.named)), func(u *user) bool { return u.role != noRole })
}

// logInToDashboard also requires a role. Its error has the name only if the password was right,
// since a wrong name may be a password typed in the wrong field.
func (a Access) logInToDashboard(ctx context.Context, name, password string) error {
	if err := a.logIn(ctx, name, []byte(password)); err != nil {
		return err
	}
	if a.rightsOf(name).role == noRole {
		return fmt.Errorf("the user %q has no role", name)
	}
	return nil
}

// permission applies a user's role and receive list to the dashboard. An empty name means the whole
// store. That needs the right to receive everything, and so does a queue with a slash in its name: it
// may be a session's or a subscription's, and hold the messages of any topic.
func (a Access) permission(user, queue string) dashboard.Permission {
	if !a.HasUsers() {
		return dashboard.Change
	}
	if queue == "" || strings.Contains(queue, "/") {
		queue = ">"
	}
	switch role := a.rightsOf(user).role; {
	case role == noRole || !a.rightsOf(user).receive.Covers(queue):
		return dashboard.Count
	case role == viewer:
		return dashboard.Read
	default:
		return dashboard.Change
	}
}

// ParseAccess reads the text of the settings file at path, and loads the
// password file and the certificate that it names. Its errors are [factory.ErrSettings].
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
	fields, err := settingsfile.Fields(sections[settingsfile.Serve], "serve", "users", "deny", "tls", "passwordFile")
	if err != nil {
		return access, err
	}
	access.denied, err = parsePatterns(fields["deny"], "serve.deny")
	if err != nil {
		return access, err
	}
	filed, err := loadPasswordFile(folder, fields["passwordFile"])
	if err != nil {
		return access, err
	}
	access.users, err = parseUsers(fields["users"], filed)
	if err != nil || settingsfile.IsAbsent(fields["tls"]) {
		return access, err
	}
	access.tls, err = parseTLS(folder, fields["tls"])
	return access, err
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
