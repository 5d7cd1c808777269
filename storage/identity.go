package storage

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/restante-mq/restante/internal/remedy"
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
	FromSettings    IdentitySource = "settings"
	FromHostName    IdentitySource = "host name"
	// FromDatabase takes the place of the host name when a store joins a partition in use.
	FromDatabase IdentitySource = "database"
)

// Resolve returns the identity itself if it has a name, and otherwise the one
// from the first variable that is not blank, or else the host name.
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

// Identity returns the store's identity, and where it came from.
func (s *Store) Identity() Identity { return s.options.Identity }

// IdentityError lists the partitions among which a store without an identity
// would have had to guess. It is [ErrAmbiguousIdentity].
type IdentityError struct {
	Broker string
	// InUse has their identities, sorted.
	InUse []string

	target remedy.Target
}

func (e *IdentityError) Error() string {
	var names, merges strings.Builder
	first := e.target
	for i, name := range e.InUse[:min(len(e.InUse), listedAtMost)] {
		fmt.Fprintf(&names, "\n  %q", name)
		if i == 0 {
			first.Identity = name
		} else {
			merges.WriteString("\n  " + first.Command("partitions adopt", name))
		}
	}
	if rest := len(e.InUse) - listedAtMost; rest > 0 {
		fmt.Fprintf(&names, "\n  and %d more", rest)
	}
	return fmt.Sprintf("%v for broker %q:%s\nTo count their messages, run:\n  %s\n"+
		"Then name one with --identity, $%s or the connection's identity. Or stop their processes, and merge them:%s",
		ErrAmbiguousIdentity, e.Broker, &names, first.Command("partitions list"), FromEnvironment, &merges)
}

// Unwrap returns [ErrAmbiguousIdentity].
func (e *IdentityError) Unwrap() error { return ErrAmbiguousIdentity }

// warnOfStranded logs the broker's other partitions that hold messages and have no active broker or consumer.
// It is for a store that was given no identity, whose user may not know of partitions.
func (s *Store) warnOfStranded(ctx context.Context) error {
	partitions, err := s.driver.Partitions(ctx)
	if err != nil {
		return err
	}
	for _, other := range partitions {
		if other.Occupied && !other.HasConsumer && other.LockOwner == "" && other.Broker == s.partition.Broker && other.Partition != s.partition {
			s.log.WarnContext(ctx, "another identity of this broker holds messages, which this one cannot see",
				"stranded", other.String(),
				"remedy", "if it is a former identity, run: "+s.target().Command("partitions adopt", other.Identity))
		}
	}
	return nil
}
