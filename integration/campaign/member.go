package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/restante-mq/restante/integration/campaign/internal/history"
	"github.com/restante-mq/restante/integration/campaign/internal/worker"
	"github.com/restante-mq/restante/internal/faultproxy"
)

// specVariable turns this program into a worker.
const specVariable = "RESTANTE_CAMPAIGN_WORKER"

// workIfAsked does not return in a process that a campaign has started.
func workIfAsked(engines map[string]engine) {
	text := os.Getenv(specVariable)
	if text == "" {
		return
	}
	var spec worker.Spec
	err := json.Unmarshal([]byte(text), &spec)
	if err == nil {
		err = worker.Run(spec, engines[spec.Engine].open, os.Stdin, os.Stdout)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// member is a worker through all of its lives.
type member struct {
	worker.Spec
	// proxy is nil for an embedded engine.
	proxy *faultproxy.Proxy
	pace  *pace
	// fail ends the campaign.
	fail func(error)

	lives   int
	process *os.Process
	// kill sends SIGKILL, and waits for the process to end.
	kill func()
}

func (m *member) start() error {
	m.lives++
	m.Process = history.ProcessName(m.Name, m.lives)
	spec, err := json.Marshal(m.Spec)
	if err != nil {
		return err
	}
	program, err := os.Executable()
	if err != nil {
		return err
	}
	warnings, err := os.Create(filepath.Join(m.Folder, m.Process+".log"))
	if err != nil {
		return err
	}
	defer warnings.Close()

	cmd := exec.Command(program)
	cmd.Env, cmd.Stderr = append(os.Environ(), specVariable+"="+string(spec), "GORACE=halt_on_error=1"), warnings
	tether(cmd)
	orders, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	reports, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	life, end := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		m.serve(life, &watching, reports, orders)
		if err := cmd.Wait(); life.Err() == nil {
			text, _ := os.ReadFile(warnings.Name())
			m.fail(fmt.Errorf("a worker ended by itself (%w); %s ends:\n%s", err, warnings.Name(), text[max(0, len(text)-8192):]))
		}
	})
	m.process, m.kill = cmd.Process, func() {
		end()
		_ = cmd.Process.Kill() // fails only if it has ended
		watching.Wait()
	}
	return nil
}

// serve answers each of a process's reports with leave to send, until it ends.
func (m *member) serve(life context.Context, waiting *sync.WaitGroup, reports io.Reader, orders io.Writer) {
	for lines := bufio.NewScanner(reports); lines.Scan(); {
		confirmed, _ := strconv.Atoi(lines.Text())
		m.pace.add(confirmed)
		waiting.Go(func() {
			if m.pace.await(life, m.pace.behind) == nil {
				_, _ = orders.Write([]byte{1}) // fails only if it has ended
			}
		})
	}
}

func (m *member) close() {
	if m.kill != nil {
		m.kill()
	}
	if m.proxy != nil {
		m.proxy.Close()
	}
}
