package factory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// LoadSettings reads a file with [ParseSettings].
func LoadSettings(path string) (Settings, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return Settings{}, fmt.Errorf("reading the settings: %w", err)
	}
	settings, err := ParseSettings(text)
	if err != nil {
		return Settings{}, fmt.Errorf("%s: %w", path, err)
	}
	return settings, nil
}

// ParseSettings reads YAML or JSON. Keys may be in any letter case, and an
// unknown key is an error. In a value, ${NAME} stands for an environment
// variable, which must be set, and $$ for a literal $. Variables are expanded
// after parsing, so what they hold needs no YAML or JSON quoting.
//
// Its errors are [ErrSettings], and never quote a connection's value.
func ParseSettings(text []byte) (Settings, error) {
	root, err := onlyDocument(text)
	if err != nil {
		return Settings{}, err
	}
	top, err := fields(root, "the top level", "data", "messaging")
	if err != nil {
		return Settings{}, err
	}
	var settings Settings
	if settings.Data, err = connections(top["data"], "data"); err != nil {
		return Settings{}, err
	}
	messaging, err := fields(top["messaging"], "messaging", "storages")
	if err != nil {
		return Settings{}, err
	}
	if settings.Messaging, err = connections(messaging["storages"], "messaging.storages"); err != nil {
		return Settings{}, err
	}
	return settings, nil
}

// onlyDocument returns nil for a file without content.
func onlyDocument(file []byte) (*yaml.Node, error) {
	text, err := normalize(file)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	var root *yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return root, nil
		} else if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrSettings, err)
		}
		for _, node := range document.Content {
			if isAbsent(node) {
				continue
			}
			if root != nil {
				return nil, faultAt(node, "a second document begins; settings are one document")
			}
			root = node
		}
	}
}

// connections reads the list under the connectionSettings key of parent.
func connections(parent *yaml.Node, path string) ([]Connection, error) {
	const key = "connectionSettings"
	children, err := fields(parent, path, key)
	list := children[key]
	if err != nil || isAbsent(list) {
		return nil, err
	}
	if list.Kind != yaml.SequenceNode {
		return nil, faultAt(list, "%s.%s must be a list of connections", path, key)
	}
	var all []Connection
	for _, item := range list.Content {
		if isAbsent(item) {
			continue
		}
		c, err := connection(followAlias(item))
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other Connection) bool { return other.Name == c.Name }) {
			return nil, faultAt(item, "%s.%s already has a connection named %q", path, key, c.Name)
		}
		all = append(all, c)
	}
	return all, nil
}

func connection(node *yaml.Node) (Connection, error) {
	var c Connection
	keys := []string{"name", "driver", "value", "schema"}
	values, err := fields(node, "a connection", keys...)
	if err != nil {
		return c, err
	}
	for i, field := range []*string{&c.Name, &c.Driver, &c.Value, &c.Schema} {
		if *field, err = scalar(values[keys[i]], keys[i]); err != nil {
			return Connection{}, err
		}
		if *field == "" && field != &c.Schema {
			return Connection{}, faultAt(node, "the connection's %s is missing or empty", keys[i])
		}
	}
	return c, nil
}

func scalar(node *yaml.Node, key string) (string, error) {
	if isAbsent(node) {
		return "", nil
	}
	if node.Kind != yaml.ScalarNode {
		return "", faultAt(node, "%s must be text; put it in quotes", key)
	}
	text, err := expand(node.Value)
	if err != nil {
		return "", faultAt(node, "%s: %v", key, err)
	}
	return text, nil
}

// fields returns the values of a mapping, under the spellings in known.
func fields(node *yaml.Node, where string, known ...string) (map[string]*yaml.Node, error) {
	values := map[string]*yaml.Node{}
	if isAbsent(node) {
		return values, nil
	}
	if node.Kind != yaml.MappingNode {
		return nil, faultAt(node, "%s must be a mapping with the keys: %s", where, listOrNone(known))
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], followAlias(pair[1])
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key.Value) })
		if i < 0 {
			return nil, faultAt(key, "unknown key %s in %s; the keys are: %s", showKey(node, key, value), where, listOrNone(known))
		}
		if values[known[i]] != nil {
			return nil, faultAt(key, "the key %s is given twice in %s", known[i], where)
		}
		values[known[i]] = value
	}
	return values, nil
}

// showKey hides a key that may be a piece of a password, which is what a missing
// space or an unquoted comma turns it into.
func showKey(mapping, key, value *yaml.Node) string {
	stray := mapping.Style&yaml.FlowStyle != 0 && value.Kind == yaml.ScalarNode && value.Value == "" && isAbsent(value)
	if stray || strings.ContainsAny(key.Value, ":=@") {
		return fmt.Sprintf("at column %d (does a value lack its quotes, or a colon its space?)", key.Column)
	}
	return fmt.Sprintf("%.64q", key.Value)
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isAbsent(node *yaml.Node) bool { return node == nil || node.ShortTag() == "!!null" }

func faultAt(node *yaml.Node, format string, args ...any) error {
	return &SettingsError{Line: node.Line, Problem: fmt.Sprintf(format, args...)}
}
