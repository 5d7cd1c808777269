package testserver

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
	"testing"
	"text/template"
)

const (
	activeMQHome = "/usr/share/activemq"
	debianJars   = "/usr/share/java/"
)

//go:embed activemq.xml
var activeMQTemplate string

const activeMQLogging = `log4j.rootLogger=WARN, out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.SimpleLayout
`

// ActiveMQ describes a private ActiveMQ Classic that speaks only STOMP.
// The zero value has KahaDB on its defaults, which sync each write.
type ActiveMQ struct {
	// Postgres is the URL of an empty database, for the JDBC store instead of KahaDB.
	Postgres string
	// StoreBeforeDispatch turns off KahaDB's concurrentStoreAndDispatchQueues, and
	// fills its journal with zeros in advance. Both can make its syncs cheaper.
	StoreBeforeDispatch bool
	// Scheduler turns on schedulerSupport.
	Scheduler bool
	// Policies is the XML of policyEntry elements.
	Policies string
	// Password, unless empty, is required of the one user, who may use any topic, and the queues under "shop.".
	Password string
	// MaxBody, unless zero, bounds a frame's body.
	MaxBody int
	// Transformations adds the libraries that turn Map and Object messages into XML or JSON.
	Transformations bool
	// Brief tunes the JVM to start quickly, at the cost of its later speed.
	Brief bool
}

// StartActiveMQ is [LaunchActiveMQ] for a test.
func StartActiveMQ(t testing.TB, a ActiveMQ) *Broker {
	t.Helper()
	b, err := LaunchActiveMQ(t.Context(), a)
	need(t, "", err)
	cleanUp(t, b.Close)
	return b
}

// LaunchActiveMQ starts Debian's ActiveMQ, which the caller must close. ctx bounds
// only the start-up. The error is [ErrUnavailable] if a part is not installed.
func LaunchActiveMQ(ctx context.Context, a ActiveMQ) (*Broker, error) {
	java, classPath, err := a.locate()
	if err != nil {
		return nil, err
	}
	w, err := newWorkspace("", "activemq", true)
	if err != nil {
		return nil, err
	}
	d := &daemon{workspace: w, url: url.URL{Scheme: "stomp"}}
	d.probe = func(ctx context.Context, _ string) error { return greetSTOMP(ctx, d.url.Host, a.Password) }
	if a.Password != "" {
		d.url.User = url.UserPassword(superuser, a.Password)
	}
	d.command = func(port string) (command, error) {
		c := command{program: java, args: a.arguments(w, classPath, port), stopSignal: syscall.SIGKILL}
		settings, err := a.settings(d.url.Host)
		return c, errors.Join(err, w.write("activemq.xml", settings), w.write("log4j.properties", activeMQLogging))
	}
	if err := d.listen(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start ActiveMQ: %w", err), d.close())
	}
	return &Broker{daemon: d}, nil
}

// greetSTOMP shows more than a dial, which can succeed before ActiveMQ serves.
func greetSTOMP(ctx context.Context, address, password string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	fmt.Fprintf(conn, "CONNECT\naccept-version:1.2\nlogin:%s\npasscode:%s\n\n\x00", superuser, password)
	answer, err := bufio.NewReader(conn).ReadString(0)
	if err == nil && !strings.HasPrefix(answer, "CONNECTED") {
		err = fmt.Errorf("CONNECT was answered with %q", answer)
	}
	return err
}

func (a ActiveMQ) locate() (java, classPath string, err error) {
	type part struct{ jar, debianPackage string }
	parts := []part{{activeMQHome + "/lib/activemq-stomp.jar", "activemq"}}
	if a.Postgres != "" {
		parts = append(parts,
			part{debianJars + "postgresql.jar", "libpostgresql-jdbc-java"},
			part{debianJars + "commons-dbcp.jar", "libcommons-dbcp-java"})
	}
	if a.Transformations {
		parts = append(parts, part{debianJars + "xstream.jar", "libxstream-java"}, part{debianJars + "jettison.jar", "libjettison-java"})
	}
	jars := []string{".", activeMQHome + "/lib/*", activeMQHome + "/lib/optional/*"}
	for _, p := range parts {
		if _, err := os.Stat(p.jar); err != nil {
			return "", "", fmt.Errorf("%s is %w: install it (apt-get install %s)", p.jar, ErrUnavailable, p.debianPackage)
		}
		jars = append(jars, p.jar)
	}
	found := findAll("java", append([]string{"/usr/lib/jvm/default-java/bin"}, searchPath()...))
	if len(found) == 0 {
		return "", "", fmt.Errorf("java is %w: install it (apt-get install default-jre-headless)", ErrUnavailable)
	}
	return found[0], strings.Join(jars, ":"), nil
}

func (a ActiveMQ) arguments(w *workspace, classPath, port string) []string {
	args := []string{"-Xms2G", "-Xmx2G", "-XX:+UseParallelGC"}
	if a.Brief {
		args = []string{"-Xmx512M", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}
	}
	return append(args,
		"-XX:-UsePerfData", "-Djava.io.tmpdir="+w.folder, // both would leave files outside the workspace
		"-Djava.net.preferIPv4Stack=true",
		// Otherwise it listens on every interface for a moment, to make its IDs unique.
		"-Dactivemq.idgenerator.hostname=localhost", "-Dactivemq.idgenerator.port="+port,
		"-cp", classPath, "org.apache.activemq.console.command.ShellCommand",
		"start", "xbean:file:activemq.xml?validate=false", // so that no schema is fetched
	)
}

func (a ActiveMQ) settings(address string) (string, error) {
	database, err := url.Parse(a.Postgres)
	if err != nil {
		return "", errors.New("the URL of ActiveMQ's database is malformed")
	}
	password, _ := database.User.Password()
	var text strings.Builder
	err = template.Must(template.New("").Parse(activeMQTemplate)).Execute(&text, struct {
		ActiveMQ
		Address, Login, JDBC, DatabaseUser, DatabasePassword string
	}{a, address, superuser, "jdbc:postgresql://" + database.Host + database.RequestURI(), database.User.Username(), password})
	return text.String(), err
}
