package storage

import (
	"context"
	"fmt"
	"os"
	"strings"
)

// Identity names an installation, and with the broker's name makes its
// partition. Processes that share queues or a lock must share it.
type Identity struct {
	Name string
	// Source says where the name came from. It is empty if it was given outright.
	Source IdentitySource
}

// IdentitySource is where an identity was found.
type IdentitySource string

// The sources, in the order in which they are tried. Two are environment variables.
const (
	FromEnvironment IdentitySource = "RESTANTE_STORAGE_IDENTIFIER"
	FromZongsoft    IdentitySource = "ZONGSOFT_MESSAGING_STORAGE_IDENTIFIER"
	FromHostName    IdentitySource = "host name"
)

// Resolve returns the identity itself if it has a name, and otherwise the one
// from the first source that is not blank.
func (id Identity) Resolve() (Identity, error) {
	if id.Name != "" {
		return id, nil
	}
	for _, source := range []IdentitySource{FromEnvironment, FromZongsoft} {
		if name := strings.TrimSpace(os.Getenv(string(source))); name != "" {
			return Identity{Name: name, Source: source}, nil
		}
	}
	name, err := os.Hostname()
	if err != nil {
		return Identity{}, fmt.Errorf("no storage identity: set %s: %w", FromEnvironment, err)
	}
	return Identity{Name: name, Source: FromHostName}, nil
}

// warnOfHostName reports the two ways in which a host name hides messages.
func (s *Store) warnOfHostName(ctx context.Context) error {
	if s.onServer() {
		s.log.WarnContext(ctx, "the storage identity is this host's name, so other hosts will not share its queues",
			"remedy", fmt.Sprintf("set %s to the same value in every process", FromEnvironment))
	}
	partitions, err := s.driver.Partitions(ctx)
	if err != nil {
		return err
	}
	for _, other := range partitions {
		if other.Occupied && other.Broker == s.partition.Broker && other.Partition != s.partition {
			s.log.WarnContext(ctx, "another identity of this broker holds messages, which this one cannot see",
				"stranded", other.String(),
				"remedy", fmt.Sprintf("if this host was renamed, set %s to %q, or run: restante partitions adopt %q",
					FromEnvironment, other.Identity, other.Identity))
		}
	}
	return nil
}
