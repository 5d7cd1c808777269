package testserver

import (
	"fmt"
	"os/exec"
	"testing"
)

// NeedLibrary ends the test unless probe, a command that loads a library of another language, succeeds.
func NeedLibrary(t testing.TB, debianPackages string, probe ...string) {
	t.Helper()
	if err := exec.CommandContext(t.Context(), probe[0], probe[1:]...).Run(); err != nil { //nolint:gosec // the test's own
		need(t, "", fmt.Errorf("the library is %w (%q: %w): install it (apt-get install %s)", ErrUnavailable, probe, err, debianPackages))
	}
}
