package factory

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/restante-mq/restante/internal/connstring"
	"github.com/restante-mq/restante/internal/settingsfile"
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
	settings.file = path
	return settings, nil
}

// ParseSettings reads YAML or JSON. Keys may be in any letter case, and an
// unknown key is an error. In a value, ${NAME} stands for an environment
// variable, which must be set, and $$ for a literal $. Variables are expanded
// after parsing, so what they hold needs no YAML or JSON quoting. The section
// "serve" belongs to the command, and is skipped.
//
// It also reads Zongsoft's .option files, whose values stand as they are. Their other
// sections are skipped, and a fault in a connection is reported only when it is looked for.
//
// Its errors are [ErrSettings], and never quote a connection's value.
func ParseSettings(text []byte) (Settings, error) {
	settings, err := parseSettings(text)
	if fault, ok := errors.AsType[*settingsfile.LineError](err); ok {
		return Settings{}, &SettingsError{Line: fault.Line, Problem: fault.Problem}
	}
	if err != nil {
		return Settings{}, fmt.Errorf("%w: %w", ErrSettings, err)
	}
	return settings, nil
}

func parseSettings(text []byte) (settings Settings, err error) {
	if settingsfile.IsXML(text) {
		return parseOptions(text)
	}
	sections, err := settingsfile.Sections(text)
	if err != nil {
		return settings, err
	}
	settings.Data, err = parseConnections(sections[settingsfile.Data], "data")
	if err != nil {
		return settings, err
	}
	messaging, err := settingsfile.Fields(sections[settingsfile.Messaging], "messaging", "storages")
	if err != nil {
		return settings, err
	}
	settings.Messaging, err = parseConnections(messaging["storages"], "messaging.storages")
	return settings, err
}

// parseConnections reads the list under the connectionSettings key of parent.
func parseConnections(parent *settingsfile.Node, path string) ([]Connection, error) {
	const key = "connectionSettings"
	children, err := settingsfile.Fields(parent, path, key)
	if err != nil {
		return nil, err
	}
	items, err := settingsfile.List(children[key], path+"."+key, "connections")
	if err != nil {
		return nil, err
	}
	var all []Connection
	for _, item := range items {
		c, err := parseConnection(item)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, func(other Connection) bool { return other.Name == c.Name }) {
			return nil, settingsfile.FaultAt(item, "%s.%s already has a connection named %q", path, key, c.Name)
		}
		all = append(all, c)
	}
	return all, nil
}

func parseConnection(node *settingsfile.Node) (Connection, error) {
	texts, err := settingsfile.Texts(node, "a connection", "name", "driver", "value", "schema", "identity", "acceptDataLoss")
	if err != nil {
		return Connection{}, err
	}
	c, err := connectionOf(texts)
	if err != nil {
		return Connection{}, settingsfile.FaultAt(node, "%v", err)
	}
	return c, nil
}

// connectionOf returns all that it could read, even with an error.
func connectionOf(texts map[string]string) (Connection, error) {
	c := Connection{
		Name: texts["name"], Driver: texts["driver"], Value: texts["value"], Schema: texts["schema"],
		Identity: strings.TrimSpace(texts["identity"]),
	}
	for _, key := range []string{"name", "driver", "value"} {
		if strings.TrimSpace(texts[key]) == "" {
			return c, fmt.Errorf("the connection's %s is missing or empty", key)
		}
	}
	if _, given := texts["identity"]; given && c.Identity == "" {
		return c, errors.New("the connection's identity is empty; give a name, or leave the key out")
	}
	switch strings.ToLower(strings.TrimSpace(texts["acceptDataLoss"])) {
	case "true", "yes", "on":
		c.AcceptDataLoss = true
	case "false", "no", "off", "":
	default:
		return c, errors.New("the connection's acceptDataLoss must be true or false")
	}
	return c, nil
}

// parseOptions reads an .option file, which also has the connections of other programs.
func parseOptions(text []byte) (settings Settings, _ error) {
	elements, err := settingsfile.NamedElements(text)
	if err != nil {
		return settings, err
	}
	places := map[string]*[]Connection{strings.ToLower(dataPath): &settings.Data, strings.ToLower(messagingPath): &settings.Messaging}
	for _, element := range elements {
		place := places[element.Path]
		if place == nil {
			continue
		}
		texts := element.Attributes
		texts["value"], texts["acceptDataLoss"] = connstring.FromZongsoft(texts["value"]), texts["acceptdataloss"]
		c, err := connectionOf(texts)
		*place = append(*place, c)
		if err != nil {
			if settings.faults == nil {
				settings.faults = map[Connection]error{}
			}
			settings.faults[c] = &SettingsError{Line: element.Line, Problem: err.Error()}
		}
	}
	return settings, nil
}
