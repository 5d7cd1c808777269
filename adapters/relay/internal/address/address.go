// Package address reads the URLs of the relay's targets and sources, and dials them.
//
// Its errors quote no part of a URL that could be a misplaced password.
package address

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/restante-mq/restante/internal/textfile"
	"github.com/restante-mq/restante/storage"
)

// Form is what one target's URLs look like.
type Form struct {
	Scheme, Port       string
	TLSScheme, TLSPort string
	// Options are the target's own, beside those for passwords and TLS.
	Options []string
}

// Address is a parsed SCHEME://USER:PASSWORD@HOST:PORT,HOST:PORT/PATH?OPTIONS.
type Address struct {
	// Hosts all have a port.
	Hosts          []string
	User, Password string
	// Path is decoded, and lacks its first slash.
	Path string
	// Options have no empty value.
	Options map[string]string
	// TLS is nil for the plain scheme.
	TLS *tls.Config

	scheme string
}

// Invalid returns the error for a fault in a URL, which is [storage.ErrInvalid].
func Invalid(format string, args ...any) error {
	return fmt.Errorf("%w: the broker's URL: %w", storage.ErrInvalid, fmt.Errorf(format, args...))
}

// Parse reads a URL, and the files that it names.
func (f Form) Parse(text string) (*Address, error) {
	scheme, rest, found := strings.Cut(text, "://")
	scheme = strings.ToLower(scheme)
	if !found || scheme != f.Scheme && scheme != f.TLSScheme {
		return nil, Invalid("it must start with %s:// or %s://", f.Scheme, f.TLSScheme)
	}
	rest, query, _ := strings.Cut(rest, "?")
	hosts, path, _ := strings.Cut(rest, "/")
	// Otherwise part of a password with a slash in it would pass for the host.
	if strings.Contains(path+query, "@") || strings.Contains(text, "#") {
		return nil, Invalid("percent-encode any / ? # in the password (%%2F %%3F %%23), and any @ # after the host (%%40 %%23)")
	}

	a := &Address{scheme: scheme}
	if at := strings.LastIndexByte(hosts, '@'); at >= 0 {
		user, password, _ := strings.Cut(hosts[:at], ":")
		hosts = hosts[at+1:]
		if !decode(&a.User, user) || !decode(&a.Password, password) {
			return nil, Invalid("write a %% in the user or password as %%25")
		}
	}
	if !decode(&a.Path, path) {
		return nil, Invalid("write a %% in the path as %%25")
	}
	port := f.Port
	if scheme == f.TLSScheme {
		port, a.TLS = f.TLSPort, &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if err := cmp.Or(a.readHosts(hosts, port), a.readOptions(query, f.Options)); err != nil {
		return nil, err
	}
	if err := cmp.Or(a.readPasswordFile(), a.readCertificates(f.TLSScheme)); err != nil {
		return nil, err
	}
	return a, nil
}

// String leaves out the options, and the user too, who may be a token.
func (a *Address) String() string {
	return a.scheme + "://" + strings.Join(a.Hosts, ",") + "/" + a.Path
}

func decode(into *string, text string) bool {
	decoded, err := url.PathUnescape(text)
	*into = decoded
	return err == nil
}

func (a *Address) readHosts(list, defaultPort string) error {
	for host := range strings.SplitSeq(list, ",") {
		u, err := url.Parse("//" + host)
		if err != nil || u.Hostname() == "" {
			return Invalid("it needs a HOST or HOST:PORT, or several with commas between")
		}
		port := cmp.Or(u.Port(), defaultPort)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return Invalid("a port is not between 1 and 65535")
		}
		a.Hosts = append(a.Hosts, net.JoinHostPort(u.Hostname(), port))
	}
	return nil
}

func (a *Address) readOptions(query string, own []string) error {
	values, err := url.ParseQuery(query)
	if err != nil {
		return Invalid("the options must be NAME=VALUE, percent-encoded, with & between")
	}
	known := slices.Concat(own, []string{"password_file", "ca_file", "cert_file", "key_file"})
	a.Options = map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		switch {
		case !slices.Contains(known, name):
			return Invalid("unknown option %q; the options are: %s", name, strings.Join(known, ", "))
		case len(values[name]) > 1:
			return Invalid("option %s is given twice", name)
		case values[name][0] == "":
			return Invalid("option %s is empty", name)
		}
		a.Options[name] = values[name][0]
	}
	return nil
}

func (a *Address) readPasswordFile() error {
	file := a.Options["password_file"]
	if file == "" {
		return nil
	}
	if a.Password != "" {
		return Invalid("it has both a password and a password_file")
	}
	content, err := textfile.Read(file)
	if err != nil {
		return Invalid("password_file: %w", err)
	}
	a.Password = strings.TrimRight(string(content), "\r\n")
	if a.Password == "" {
		return Invalid("password_file: %s is empty", file)
	}
	return nil
}
