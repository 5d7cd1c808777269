package redis

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	goredis "github.com/redis/go-redis/v9"

	"github.com/restante-mq/restante/internal/serverurl"
	"github.com/restante-mq/restante/storage/driver"
)

const sentinelPort = "26379"

// sentinelDSN is what a DSN with master_name says.
type sentinelDSN struct {
	name      string
	addresses []string
	// server and sentinel lack their addresses.
	server, sentinel goredis.Options
}

// parseSentinelDSN gives the URL's user to the primary, as in any other DSN. But with a username or password
// parameter it is in go-redis's own form, in which those are the primary's and the URL's user is the Sentinels'.
func parseSentinelDSN(u *url.URL, certificates serverurl.Certificates) (sentinelDSN, error) {
	query := u.Query()
	dsn := sentinelDSN{name: take(u, "master_name")}
	for _, given := range append([]string{u.Host}, query["addr"]...) {
		node, err := url.Parse("//" + given)
		if err != nil || node.Host != given || node.Hostname() == "" || strings.Contains(given, ",") {
			return dsn, fmt.Errorf("%w: each Sentinel must be given as host or host:port", driver.ErrInvalid)
		}
		if address := net.JoinHostPort(node.Hostname(), cmp.Or(node.Port(), sentinelPort)); !slices.Contains(dsn.addresses, address) {
			dsn.addresses = append(dsn.addresses, address)
		}
	}
	take(u, "addr")
	u.Host = dsn.addresses[0]
	sentinelUser, sentinelPassword := take(u, "sentinel_username"), take(u, "sentinel_password")
	user, password := take(u, "username"), take(u, "password")
	server, err := serverOptions(u, certificates)
	if err != nil {
		return dsn, err
	}
	if query.Has("username") || query.Has("password") {
		sentinelUser, sentinelPassword = cmp.Or(sentinelUser, server.Username), cmp.Or(sentinelPassword, server.Password)
		server.Username, server.Password = user, password
	}
	dsn.server = *server
	dsn.sentinel = goredis.Options{
		Username: sentinelUser, Password: sentinelPassword, TLSConfig: server.TLSConfig, ClientName: server.ClientName,
		ContextTimeoutEnabled: true, DisableIdentity: true, MaintNotificationsConfig: server.MaintNotificationsConfig,
		DialTimeout: sentinelTimeout, DialerRetries: 1, MaxRetries: -1,
	}
	return dsn, nil
}

// optionsFor returns the options for one node, whose certificate must be for the host in its address.
func optionsFor(address string, o goredis.Options) *goredis.Options {
	o.Addr = address
	if o.TLSConfig != nil {
		o.TLSConfig = o.TLSConfig.Clone()
		o.TLSConfig.ServerName, _, _ = net.SplitHostPort(address) // every address was made by JoinHostPort
	}
	return &o
}
