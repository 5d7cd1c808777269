package factory

import (
	"cmp"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/restante-mq/restante/storage"
)

const (
	dataPath      = "/Data/ConnectionSettings"
	messagingPath = "/Messaging/Storages/ConnectionSettings"
)

// Settings holds connections in the two places where they are looked for.
type Settings struct {
	// Data is /Data/ConnectionSettings, which is searched first.
	Data []Connection
	// Messaging is /Messaging/Storages/ConnectionSettings.
	Messaging []Connection

	// file is where [LoadSettings] read them.
	file string
	// faults are those of the connections in an .option file, which matter only if one is used.
	faults map[Connection]error
}

// Connection says where one broker keeps its messages. Printing or logging it
// leaves out Value, which may hold a password.
type Connection struct {
	// Name is exactly the broker's name.
	Name string
	// Driver is a factory's name, such as "Sqlite", in any letter case.
	Driver string
	// Value locates the data, in the engine's own terms.
	Value string
	// Schema is optional: see [storage.Options.Schema].
	Schema string
	// Identity is optional: the storage identity, unless the options or the environment give one.
	Identity string
	// AcceptDataLoss is optional: see [storage.Options.AcceptDataLoss].
	AcceptDataLoss bool
}

// String returns the name and the driver.
func (c Connection) String() string { return fmt.Sprintf("%q (%s)", c.Name, c.Driver) }

// GoString keeps Value out of the %#v format.
func (c Connection) GoString() string {
	return fmt.Sprintf("factory.Connection{Name:%q, Driver:%q, Schema:%q}", c.Name, c.Driver, c.Schema)
}

// LogValue keeps Value out of structured logs.
func (c Connection) LogValue() slog.Value { return slog.StringValue(c.String()) }

// String lists the connections of each place.
func (s Settings) String() string {
	return fmt.Sprintf("%s has %s; %s has %s", dataPath, describe(s.Data), messagingPath, describe(s.Messaging))
}

// LogValue keeps the connections' values out of structured logs.
func (s Settings) LogValue() slog.Value { return slog.StringValue(s.String()) }

func describe(connections []Connection) string {
	descriptions := make([]string, len(connections))
	for i, connection := range connections {
		descriptions[i] = connection.String()
	}
	return listOrNone(descriptions)
}

// Find returns the first connection with exactly the broker's name, whatever its
// driver. It serves a program that lets its settings choose the engine. An empty
// name means [storage.DefaultBroker].
func (s Settings) Find(broker string) (Connection, error) {
	return s.find("", broker)
}

// find accepts any driver if factoryName is empty.
func (s Settings) find(factoryName, broker string) (Connection, error) {
	broker = cmp.Or(broker, storage.DefaultBroker)
	suits := func(c Connection) bool {
		return c.Name == broker && (factoryName == "" || strings.EqualFold(c.Driver, factoryName))
	}
	for _, place := range [][]Connection{s.Data, s.Messaging} {
		i := slices.IndexFunc(place, suits)
		if i < 0 {
			continue
		}
		if slices.ContainsFunc(place[i+1:], suits) {
			return Connection{}, fmt.Errorf("%w: connection %q is there twice: %v", ErrSettings, broker, s)
		}
		if err := s.faults[place[i]]; err != nil {
			return Connection{}, err
		}
		return place[i], nil
	}
	sought := fmt.Sprintf("one named %q", broker)
	if factoryName != "" {
		sought += " with driver " + factoryName
	}
	return Connection{}, fmt.Errorf("%w: looked for %s, but %v%s", ErrNoConnection, sought, s, s.nearMiss(factoryName, broker))
}

// nearMiss points out a difference that is easy to overlook in a list of names.
func (s Settings) nearMiss(factoryName, broker string) string {
	for _, c := range slices.Concat(s.Data, s.Messaging) {
		switch {
		case c.Name == broker && meantFactory(c.Driver, []string{factoryName}) != "":
			return fmt.Sprintf("; a driver is a factory's name, so write %s for %q", factoryName, c.Driver)
		case c.Name != broker && strings.EqualFold(strings.TrimSpace(c.Name), strings.TrimSpace(broker)):
			return "; names must match exactly, in letter case and spaces too"
		}
	}
	return ""
}
