package webguard

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const anyOrigin = "*"

// Origins are the sites whose pages may open a WebSocket, beside those that [Origins.Admit] always lets in.
type Origins struct{ allowed []string }

// ParseOrigins reads origins such as https://app.example.com, or * for all.
func ParseOrigins(texts ...string) (Origins, error) {
	var origins Origins
	for _, text := range texts {
		origin := strings.TrimSpace(text)
		if origin != anyOrigin {
			origin, _ = parseOrigin(origin)
		}
		if origin == "" {
			return Origins{}, fmt.Errorf("%q is not an origin: give a scheme, a whole host name in ASCII and any port, as in https://app.example.com:8443, or * for all", text)
		}
		origins.allowed = append(origins.allowed, origin)
	}
	return origins, nil
}

// parseOrigin returns an origin as a browser spells it, and its host name. Both are empty if it is not one.
func parseOrigin(text string) (origin, name string) {
	text = strings.ToLower(strings.TrimSuffix(text, "/"))
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || text != u.Scheme+"://"+u.Host ||
		strings.ContainsFunc(text, func(r rune) bool { return r == '*' || r > unicode.MaxASCII }) {
		return "", ""
	}
	if port := u.Port(); u.Scheme == "http" && port == "80" || u.Scheme == "https" && port == "443" {
		text = strings.TrimSuffix(text, ":"+port)
	}
	return text, hostName(u.Host)
}

// Admit reports whether a request may open a WebSocket. A browser lets any page try, and names the page's origin.
//
// It admits a request without one, a page of the browser's own machine, and a page of the host that was asked for,
// which is also what many programs claim to be. That host must be an address or be proved by TLS, since in DNS
// rebinding another site points its own name at this server. A program needs no such proof: every browser sends a
// User-Agent, which no page can remove, and Python's paho-mqtt and websocket-client send none.
func (o Origins) Admit(r *http.Request) bool {
	given := r.Header.Values("Origin")
	if len(given) == 0 || slices.Contains(o.allowed, anyOrigin) {
		return true
	}
	origin, name := parseOrigin(given[0])
	if origin == "" || len(given) > 1 {
		return false
	}
	address, _ := netip.ParseAddr(name) // not valid for a host name
	ownHost := name == hostName(r.Host) && (address.IsValid() || r.TLS != nil || len(r.Header.Values("User-Agent")) == 0)
	return ownHost || name == "localhost" || address.IsLoopback() || slices.Contains(o.allowed, origin)
}
