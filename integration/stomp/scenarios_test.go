//go:build unix

package stomp

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/integration/testserver"
)

// onlyVariable narrows a run to the scenarios whose names contain its value.
const onlyVariable = "RESTANTE_TEST_SCENARIO"

// recovery gives the topics under each first segment the same policy on both brokers.
var recovery = []struct{ pattern, restante, activeMQ string }{
	{"last.>", "last", `<lastImageSubscriptionRecoveryPolicy/>`},
	{"count.>", "count:3", `<fixedCountSubscriptionRecoveryPolicy maximumSize="3"/>`},
	{"size.>", "size:64KiB", `<fixedSizedSubscriptionRecoveryPolicy maximumSize="65536"/>`},
	{"time.>", "time:1m", `<timedSubscriptionRecoveryPolicy recoverDuration="60000"/>`},
}

func TestScenariosOnActiveMQ(t *testing.T) {
	t.Parallel()
	python := testserver.Python(t, "stomp", "python3-stomp")
	policies := `<policyEntry queue=">" prioritizedMessages="true"/>`
	for _, r := range recovery {
		policies += fmt.Sprintf(`<policyEntry topic=%q><subscriptionRecoveryPolicy>%s</subscriptionRecoveryPolicy></policyEntry>`, r.pattern, r.activeMQ)
	}
	broker := testserver.StartActiveMQ(t, testserver.ActiveMQ{Scheduler: true, Policies: policies, Brief: true})
	play(t, python, "activemq", broker.Addr(), func() string {
		require.NoError(t, broker.Restart(t.Context()))
		return broker.Addr()
	})
	runClients(t, broker.Addr())
}

func TestScenariosOnRestante(t *testing.T) {
	t.Parallel()
	python := testserver.Python(t, "stomp", "python3-stomp")
	// The successor of a killed broker waits for this lease to run out.
	flags := []string{"--stomp", "0", "--lock-lease", "3s"}
	for _, r := range recovery {
		flags = append(flags, "--recover", r.pattern+"="+r.restante)
	}
	broker := testserver.BuildRestante(t)
	restart := func() string { return broker.Serve(flags...) }
	address := restart()
	runClients(t, address)
	play(t, python, "restante", address, restart)
}

// play makes a subtest of each scenario's result. restart kills the broker, and
// returns the address of its successor.
func play(t *testing.T, python, broker, address string, restart func() string) {
	// Reading the scenarios makes a change to them void go test's cached result.
	_, err := os.ReadDir("scenarios")
	require.NoError(t, err)

	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), python, "-B", "scenarios", broker, address, os.Getenv(onlyVariable))
	command.Stderr = &stderr
	input, err := command.StdinPipe()
	require.NoError(t, err)
	output, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())

	results := 0
	for lines := json.NewDecoder(output); lines.More(); {
		var line struct {
			Restart         bool
			Name, Got, Want string
		}
		require.NoError(t, lines.Decode(&line))
		if line.Restart {
			fmt.Fprintln(input, restart())
			continue
		}
		results++
		t.Run(line.Name, func(t *testing.T) {
			if line.Got != line.Want {
				t.Errorf("\n got %s\nwant %s", line.Got, line.Want)
			}
		})
	}
	require.NoError(t, command.Wait(), stderr.String())
	assert.Positive(t, results)
}
