package serve

import (
	"cmp"
	"errors"
	"net"
	"strconv"
	"strings"
)

// Address is where to listen. A host name is resolved once, so that the address
// that was checked is the one listened on.
type Address struct{ tcp net.TCPAddr }

// ParseAddress reads HOST:PORT, or :PORT or PORT for loopback.
func ParseAddress(text string) (Address, error) {
	if !strings.Contains(text, ":") {
		text = ":" + text
	}
	host, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return Address{}, errors.New("give PORT or HOST:PORT, with a port up to 65535 and an IPv6 host in brackets")
	}
	tcp, err := net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port))
	if err != nil {
		return Address{}, err
	}
	return Address{*tcp}, nil
}

// IsLoopback reports whether only this machine can reach the address.
func (a Address) IsLoopback() bool { return a.tcp.IP.IsLoopback() }

func (a Address) String() string { return a.tcp.String() }

func (a Address) listen() (net.Listener, error) {
	network := "tcp"
	if a.tcp.IP.To4() != nil {
		network = "tcp4" // or 0.0.0.0 would open IPv6 too
	}
	return net.Listen(network, a.String())
}
