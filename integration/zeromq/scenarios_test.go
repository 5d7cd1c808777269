//go:build unix

package zeromq

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/testserver"
)

func TestScenarios(t *testing.T) {
	t.Parallel()
	python := testserver.Python(t, "zmq", "python3-zmq")
	// Reading the scenarios makes a change to them void go test's cached result.
	files, err := os.ReadDir("scenarios")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	names, err := exec.CommandContext(t.Context(), python, "-B", "scenarios").Output()
	require.NoError(t, err)
	require.NotEmpty(t, names)

	// They mostly wait, so all run at once, however few the processors.
	var running sync.WaitGroup
	for name := range strings.FieldsSeq(string(names)) {
		running.Go(func() {
			t.Run(name, func(t *testing.T) { play(t, python, name, testserver.NewRestante(t, program)) })
		})
	}
	running.Wait()
}

// play runs a scenario, and kills and starts its broker when it asks.
func play(t *testing.T, python, name string, broker *testserver.Restante) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, python, "-B", "scenarios", name, broker.Program, "sqlite:"+broker.File)
	command.Stderr = t.Output()
	answers, err := command.StdinPipe()
	require.NoError(t, err)
	output, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	for requests := bufio.NewScanner(output); requests.Scan(); {
		switch request := requests.Text(); request {
		case "start":
			// The successor of a killed broker waits for the lease to run out.
			fmt.Fprintln(answers, broker.Serve("--zeromq", "127.0.0.1:0", "--lock-lease", "3s"))
		case "kill":
			broker.Kill()
			fmt.Fprintln(answers)
		default:
			t.Fatalf("the scenario asks for %q", request)
		}
	}
	require.NoError(t, command.Wait())
}
