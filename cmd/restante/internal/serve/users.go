package serve

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/restante-mq/restante/internal/settingsfile"
	"github.com/restante-mq/restante/internal/topic"
)

// user is an entry of serve.users, a line of the password file, or both.
type user struct {
	rights
	// hash is nil if the password itself was given.
	hash *passwordHash
	// digest is the password's SHA-256, once that is known. Comparing digests does not reveal the password's length.
	digest atomic.Pointer[[sha256.Size]byte]
}

// rights are what a login opens. The zero value is every topic and queue, and no page.
type rights struct {
	role          role
	send, receive *topic.Allowed
}

// role is what a user may do on the dashboard.
type role int

const (
	noRole role = iota
	viewer
	operator
)

// parseUsers joins a list to the users of a password file, which may be nil. It returns nil if there is neither.
func parseUsers(list *settingsfile.Node, filed map[string]*passwordHash) (*users, error) {
	items, err := settingsfile.List(list, "serve.users", "users")
	if err != nil || len(items) == 0 && filed == nil {
		return nil, err
	}
	named := map[string]*user{}
	for _, item := range items {
		name, u, err := parseUser(item, filed)
		if err != nil {
			return nil, err
		}
		if named[name] != nil {
			return nil, settingsfile.FaultAt(item, "serve.users already has a user named %q", name)
		}
		named[name] = u
	}
	for name, hash := range filed {
		if named[name] == nil {
			named[name] = &user{hash: hash}
		}
	}
	return newUsers(named), nil
}

func parseUser(node *settingsfile.Node, filed map[string]*passwordHash) (name string, u *user, err error) {
	fields, err := settingsfile.Fields(node, "a user", "name", "password", "passwordHash", "role", "send", "receive")
	if err != nil {
		return "", nil, err
	}
	texts := map[string]string{}
	for _, key := range []string{"name", "password", "passwordHash", "role"} {
		texts[key], err = settingsfile.Text(fields[key], key)
		if err != nil {
			return "", nil, err
		}
	}
	if texts["name"] == "" {
		return "", nil, settingsfile.FaultAt(node, "the user's name is missing or empty")
	}
	u = &user{hash: filed[texts["name"]]}
	switch hasOwn := texts["password"]+texts["passwordHash"] != ""; {
	case u.hash != nil && hasOwn:
		err = fmt.Errorf("the user %q has a password in serve.passwordFile too", texts["name"])
	case u.hash == nil && !hasOwn && filed != nil: // a misspelt name would leave the real user without limits
		err = fmt.Errorf("the user %q has no password, and is not in serve.passwordFile", texts["name"])
	case u.hash == nil:
		err = u.setPassword(texts["password"], texts["passwordHash"])
	}
	if err != nil {
		return "", nil, settingsfile.FaultAt(node, "%v", err)
	}
	switch strings.ToLower(strings.TrimSpace(texts["role"])) {
	case "":
	case "viewer":
		u.role = viewer
	case "operator":
		u.role = operator
	default:
		return "", nil, settingsfile.FaultAt(fields["role"], "role must be operator or viewer; leave it out for a user who may not open the dashboard")
	}
	u.send, err = parsePatterns(fields["send"], "send")
	if err != nil {
		return "", nil, err
	}
	u.receive, err = parsePatterns(fields["receive"], "receive")
	return texts["name"], u, err
}

func (u *user) setPassword(plain, hash string) (err error) {
	switch _, notHash := parseHash(plain); {
	case (plain == "") == (hash == ""):
		return errors.New("a user needs exactly one of password and passwordHash, and it may not be empty")
	case notHash == nil:
		return errors.New("the password is a hash; give it as passwordHash")
	case plain != "":
		u.digest.Store(new(sha256.Sum256([]byte(plain))))
		return nil
	}
	if u.hash, err = parseHash(strings.TrimSpace(hash)); err != nil {
		return fmt.Errorf("passwordHash %w", err)
	}
	return nil
}

// parsePatterns returns nil, which in a user allows everything, only if the key is absent. A key with no value
// is an empty list, so that removing a list's last line allows nothing.
func parsePatterns(list *settingsfile.Node, key string) (*topic.Allowed, error) {
	items, err := settingsfile.List(list, key, "patterns, such as [orders.>]")
	if err != nil || list == nil {
		return nil, err
	}
	patterns := make([]string, len(items))
	for i, item := range items {
		text, err := settingsfile.Text(item, "a pattern")
		if err != nil {
			return nil, err
		}
		patterns[i] = strings.TrimSpace(text)
		if patterns[i] == "" {
			return nil, settingsfile.FaultAt(item, "%s has an empty pattern; a lone > needs quotes", key)
		}
		if err := checkPattern(patterns[i]); err != nil {
			return nil, settingsfile.FaultAt(item, "%s: %v", key, err)
		}
	}
	return topic.Allow(patterns...), nil
}

// checkPattern refuses a pattern in MQTT's or STOMP's own spelling, which would match nothing, and suggests the dotted form.
func checkPattern(pattern string) error {
	if strings.Contains(pattern, ",") {
		return fmt.Errorf("pattern %q holds a comma; give each pattern as an item of its own", pattern)
	}
	bare := strings.TrimPrefix(strings.TrimPrefix(pattern, "/queue/"), "/topic/")
	segments := strings.Split(strings.ReplaceAll(bare, "/", "."), ".")
	for i, segment := range segments {
		switch segment {
		case "+", "":
			segments[i] = "*"
		case "#":
			segments[i] = ">"
		}
	}
	if dotted := strings.Join(segments, "."); dotted != pattern && (strings.ContainsAny(pattern, "/+#")) {
		return fmt.Errorf("patterns have dots, * and > for every protocol; for %q write %q", pattern, dotted)
	}
	return topic.CheckPattern(pattern)
}
