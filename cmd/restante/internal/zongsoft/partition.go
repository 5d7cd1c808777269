package zongsoft

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"strings"
	"unicode/utf16"

	"github.com/restante-mq/restante/database"
	"github.com/restante-mq/restante/storage"
)

const (
	namespacePrefix = "Zongsoft.Messaging.Storage:"
	// maxNamespace is in UTF-16 units.
	maxNamespace = 128
	// listedAtMost bounds the namespaces that an error names.
	listedAtMost = 20
)

// Partition is the part of the table that one QueueServer used.
type Partition struct{ Broker, Identity string }

// namespace returns the partition's value in the Namespace column.
func (p Partition) namespace() string {
	name := namespacePrefix + strings.TrimSpace(p.Broker) + ":" + strings.TrimSpace(p.Identity)
	if len(utf16.Encode([]rune(name))) > maxNamespace {
		return fmt.Sprintf("%ssha256:%x", namespacePrefix, sha256.Sum256([]byte(name)))
	}
	return name
}

// DefaultIdentity returns the identity that Zongsoft would have in this environment.
// Only if its variable is unset, ours and then the settings' come before the machine's name.
func DefaultIdentity(inSettings string) (string, error) {
	for _, name := range []string{os.Getenv(string(storage.FromZongsoft)), os.Getenv(string(storage.FromEnvironment)), inSettings} {
		if name = strings.TrimSpace(name); name != "" {
			return name, nil
		}
	}
	// The rest is .NET's Environment.MachineName.
	if runtime.GOOS == "windows" {
		return os.Getenv("COMPUTERNAME"), nil
	}
	host, err := os.Hostname()
	name, _, _ := strings.Cut(host, ".")
	return name, err
}

// checkOthers is for a partition without rows. It fails if another has some, since the identity may be wrong.
// It never chooses that one, whose server may be running.
func checkOthers(ctx context.Context, table *database.ZongsoftTable, p Partition) error {
	others, err := table.Namespaces(ctx, listedAtMost)
	if err != nil || len(others) == 0 {
		return err
	}
	var list strings.Builder
	for _, other := range others {
		fmt.Fprintf(&list, "\n  %q: %d", strings.TrimPrefix(other.Name, namespacePrefix), other.Rows)
	}
	return fmt.Errorf("no row is for broker %q with identity %q. Others, as BROKER:IDENTITY, have this many:%s\n"+
		"To copy one, give its --broker and --identity", p.Broker, p.Identity, &list)
}
