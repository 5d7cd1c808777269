package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/restante-mq/restante/internal/display"
)

const (
	exitSuccess = 0
	exitFailure = 1
	exitUsage   = 2
)

// app is what the commands share.
type app struct {
	stdin  io.Reader
	stdout io.Writer
	stderr *lockedWriter
	log    *slog.Logger
	flags  storeFlags
	// started is set once the command line has been accepted. Any earlier error is wrong usage.
	started bool
}

// run is the whole program, and returns its exit code.
func run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, stderr: &lockedWriter{out: stderr}}
	a.log = newLogger(a.stderr)
	root := a.rootCommand()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitSuccess
	}
	text := err.Error()
	if ctx.Err() != nil {
		text = strings.ReplaceAll(text, context.Canceled.Error(), "interrupted")
	}
	a.tell("restante: %s", hidePasswords(text))
	if a.started && !errors.As(err, new(usageError)) {
		return exitFailure
	}
	a.tell("Run '%s --help' for usage.", command.CommandPath())
	return exitUsage
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "restante",
		Short: "Keep messages in a database until they are acknowledged",
		Long: `Restante keeps messages in a database until a consumer acknowledges them.

The store is chosen by --dsn or --config, else by $RESTANTE_DSN, and is otherwise
the SQLite file restante.db. Data goes to standard output, and all else to
standard error. The exit code is 0 on success, 1 on failure, 2 on wrong usage.`,
		Example: `  restante send orders 'first order'
  restante send orders --lines < orders.txt
  restante receive orders
  restante stats --dsn sqlite:/var/lib/broker/messages.db`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("restante {{.Version}}\n")
	a.flags.addTo(root.PersistentFlags())
	root.AddCommand(
		a.sendCommand(), a.publishCommand(), a.receiveCommand(),
		a.subscribeCommand(), a.unsubscribeCommand(), a.policyCommand(),
		a.peekCommand(), a.cancelCommand(), a.rescheduleCommand(),
		a.pauseCommand(), a.resumeCommand(), a.purgeCommand(), a.deleteCommand(),
		a.sweepCommand(), a.deadCommand(), a.recordsCommand(),
		a.statsCommand(), a.partitionsCommand(), a.migrateCommand(), a.doctorCommand(), a.repairCommand(),
		a.serveCommand(),
		a.relayCommand(), a.ingestCommand(),
		a.exportCommand(), a.importCommand(), a.copyCommand(), a.copyZongsoftCommand(),
		a.verifyCommand(), a.verifyChildCommand(), a.benchCommand(), a.versionCommand(),
	)
	root.InitDefaultCompletionCmd()
	a.prepare(root)
	root.InitDefaultHelpCmd()
	if help, _, err := root.Find([]string{"help"}); err == nil {
		help.Args = requireHelpTopic
	}
	return root
}

// prepare gives every command the same treatment of wrong usage, and of durations.
func (a *app) prepare(command *cobra.Command) {
	if command.HasSubCommands() {
		command.Args, command.RunE = cobra.ArbitraryArgs, requireSubcommand
		command.SuggestionsMinimumDistance = 2
		for _, child := range command.Commands() {
			a.prepare(child)
		}
		return
	}
	command.Flags().VisitAll(widenDuration)
	action := command.RunE
	command.Args, command.ValidArgsFunction = argumentsOfUseLine, cobra.NoFileCompletions
	command.RunE = func(command *cobra.Command, args []string) error {
		a.started = true
		return action(command, args)
	}
}

// tell writes a line for the user to standard error.
func (a *app) tell(format string, args ...any) {
	_, _ = io.WriteString(a.stderr, display.Text(fmt.Sprintf(format, args...))+"\n") // nowhere left to report to
}

// tellCount says how much a command did, even if err cut it short, and returns err.
func (a *app) tellCount(verb string, n int, noun string, err error) error {
	if err == nil || n > 0 {
		a.tell("%s %s.", verb, count(n, noun))
	}
	return err
}

// lockedWriter lets the store's warnings, a handler and the command share standard error.
type lockedWriter struct {
	mu  sync.Mutex
	out io.Writer
}

func (w *lockedWriter) Write(p []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.out.Write(p)
}
