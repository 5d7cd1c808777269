package serve

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"

	"golang.org/x/crypto/bcrypt"

	"github.com/restante-mq/restante/internal/settingsfile"
	"github.com/restante-mq/restante/internal/topic"
)

// user is an entry of serve.users.
type user struct {
	rights
	// hash is the bcrypt hash, unless the password itself was given.
	hash []byte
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

// parseUsers returns nil if there are none.
func parseUsers(list *settingsfile.Node) (*users, error) {
	items, err := settingsfile.List(list, "serve.users", "users")
	if err != nil || len(items) == 0 {
		return nil, err
	}
	named := map[string]*user{}
	for _, item := range items {
		name, u, err := parseUser(item)
		if err != nil {
			return nil, err
		}
		if named[name] != nil {
			return nil, settingsfile.FaultAt(item, "serve.users already has a user named %q", name)
		}
		named[name] = u
	}
	return newUsers(named), nil
}

func parseUser(node *settingsfile.Node) (name string, u *user, err error) {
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
	u = &user{}
	if err := u.setPassword(texts["password"], texts["passwordHash"]); err != nil {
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

func (u *user) setPassword(plain, hash string) error {
	switch {
	case (plain == "") == (hash == ""):
		return errors.New("a user needs exactly one of password and passwordHash, and it may not be empty")
	case isBcrypt(plain):
		return errors.New("the password is a bcrypt hash; give it as passwordHash")
	case plain != "":
		u.digest.Store(new(sha256.Sum256([]byte(plain))))
	case !isBcrypt(hash):
		return errors.New("passwordHash is not a bcrypt hash, which has 60 characters and begins with $2")
	default:
		u.hash = []byte(hash)
	}
	return nil
}

func isBcrypt(text string) bool {
	_, err := bcrypt.Cost([]byte(text))
	return err == nil && len(text) == 60 && strings.HasPrefix(text, "$2")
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
