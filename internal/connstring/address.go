package connstring

import (
	"cmp"
	"errors"
	"net"
	"regexp"
	"strconv"
	"strings"
)

// address is a host's name or a socket's path, and a port that may be empty.
type address struct{ host, port string }

func (a address) withPort(usual string) string {
	return net.JoinHostPort(a.host, cmp.Or(a.port, usual))
}

func isSocket(host string) bool { return regexp.MustCompile(`^(/|[A-Z]:\\)`).MatchString(host) }

// addresses takes the list of hosts, each of which may have its own port, and one port or a list of them.
// If the string names neither, there is one empty address.
func (r *reading) addresses() ([]address, error) {
	hosts, ports := strings.Split(r.pop(hostKey), ","), strings.Split(r.pop(portKey), ",")
	if len(ports) > 1 && len(ports) != len(hosts) {
		return nil, errors.New("it has more than one port, but not one for each host")
	}
	if r.list && hosts[0] == "" {
		return nil, errors.New("it names no server")
	}
	name := regexp.MustCompile(`^[\pL\pN_.-]*$|^[[:xdigit:].]*:[[:xdigit:].]*:[[:xdigit:]:.]*(%[\w.-]+)?$`)
	all := make([]address, len(hosts))
	for i, host := range hosts {
		a := address{host: strings.TrimSpace(host), port: strings.TrimSpace(ports[i%len(ports)])}
		if !isSocket(a.host) {
			if host, port, err := net.SplitHostPort(a.host); err == nil {
				a = address{host, port}
			}
			a.host = strings.Trim(a.host, "[]")
			if _, err := strconv.Atoi(a.host); err == nil || !name.MatchString(a.host) || a.host == "" && len(hosts) > 1 {
				return nil, errors.New("a host cannot be read; write host or host:port, with commas between several")
			}
		}
		if number, err := strconv.ParseUint(a.port, 10, 16); a.port != "" && (err != nil || number == 0) {
			return nil, errors.New("a port is not a number from 1 to 65535")
		}
		all[i] = a
	}
	return all, nil
}
