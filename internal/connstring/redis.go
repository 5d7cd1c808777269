package connstring

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// redisTable has the keys of StackExchange.Redis, Zongsoft, redis-py and ioredis.
func redisTable() table {
	duration := func(name string, unit time.Duration) rule { return timeout(name, unit, time.Duration.String) }
	// Beside a URL's own login, these may be the primary's behind Sentinel.
	login := func(name, parameter string) rule {
		return func(r *reading, s setting) error {
			if s.positional || r.list {
				return identifies(name)(r, s)
			}
			return as(parameter)(r, s)
		}
	}
	return table{
		"host server endpoints":       identifies(hostKey),
		"port":                        identifies(portKey),
		"database db defaultdatabase": identifies(databaseKey),
		"user username":               login(userKey, "username"),
		"password":                    login(passwordKey, "primary password"),
		"servicename mastername":      as("master_name"),
		"waitreplicas":                each("wait_replicas"),
		"addr":                        each("addr"),
		"name client clientname":      as("client_name"),
		"connecttimeout":              duration("dial_timeout", time.Millisecond),
		"socketconnecttimeout":        duration("dial_timeout", time.Second),

		"ssl tls":             either(turnOn, passOver),
		"skipverify":          either(trust, passOver),
		"sslcertreqs":         oneOf(table{"none certnone": trust, "required certrequired optional certoptional": checks(VerifyFull)}),
		"sslcheckhostname":    either(checks(VerifyFull), passOver),
		"sslca sslcacerts":    identifies("ssl-ca"),
		"sslcert sslcertfile": identifies("ssl-cert"),
		"sslkey sslkeyfile":   identifies("ssl-key"),
		"sslprotocols":        oneOf(table{"none tls12 tls12|tls13": passOver}),

		"checkcertificaterevocation": refuse(noRevocation),
		"sslhost":                    refuse("the certificate must be for the host"),
		"proxy tunnel":               refuse("connect to the server itself"),

		`abortconnect allowadmin connectretry retrycount keepalive synctimeout asynctimeout responsetimeout timeout heartbeat resolvedns
		configchannel configcheckseconds tiebreaker version setlib family sockettimeout socketkeepalive healthcheckinterval retryontimeout
		decoderesponses maxconnections application topic group deadline idletimeout maximumlength useapproximatemaximumlength`: passOver,
	}
}

// isRedissOwn knows go-redis's parameters, and the store's.
func isRedissOwn(key string) bool {
	return isListed(`sentinel_username sentinel_password protocol auth_empty_password max_retries min_retry_backoff
		max_retry_backoff dial_timeout dialer_retries read_timeout write_timeout context_timeout_enabled disable_identity identity_suffix
		pool_fifo pool_size pool_timeout min_idle_conns max_idle_conns max_active_conns max_concurrent_dials pipeline_pool_size
		pipeline_min_idle_conns pipeline_read_buffer_size pipeline_write_buffer_size conn_max_idle_time idle_timeout conn_max_lifetime
		max_conn_age conn_max_lifetime_jitter conn_max_lifetime_reap_interval max_redirects read_only route_by_latency
		route_by_latency_tolerance route_randomly failing_timeout_seconds tls_verify_node_host`, key)
}

func splitRedis(r *reading, text string) ([]setting, error) {
	s, rest := cutScheme(text)
	if regexp.MustCompile(`^\d+(,|$)`).MatchString(rest) { // a host named redis, and its port
		s, rest = scheme{}, strings.TrimSpace(text)
	}
	r.tls.on = s.name == "rediss" || s.name == "valkeys"
	if location, isURL := strings.CutPrefix(rest, "//"); isURL && s.engine == Redis {
		return splitURL(location, databaseKey, url.QueryUnescape)
	}
	// StackExchange.Redis has the servers first, and commas throughout.
	servers := regexp.MustCompile(`^(?:(?:[\w.-]+|\[[\w:.]+\])(?::\d+)?\s*(?:,\s*|$))+`).FindString(rest)
	switch r.list = true; {
	case s.engine != "" && s.engine != Redis, servers == "" && !isList(rest):
		return nil, notOurs(s, Redis, "redis://user:password@host:port/number, or a list of settings")
	case servers == "":
		return splitList(rest, ";", adoQuotes)
	}
	settings, err := splitList(rest[len(servers):], ",", "")
	return append(positional(hostKey, strings.TrimRight(servers, ", ")), settings...), err
}

// ReadRedis reads a URL, or a string of StackExchange.Redis or Zongsoft. It returns a URL with one host, and any others in addr.
func ReadRedis(text string) (*url.URL, error) {
	r, err := grammar{splitRedis, redisTable(), isRedissOwn}.read(text)
	if err != nil {
		return nil, err
	}
	addresses, err := r.addresses()
	if err != nil {
		return nil, err
	}
	usualPort := "6379"
	if master, sentinels := r.values["master_name"]; sentinels {
		if usualPort = "26379"; master == "" || addresses[0].host == "" {
			return nil, errors.New("for Sentinel it is of the form redis://host:port,host:port?master_name=NAME")
		}
	} else {
		user := identifies(userKey)(r, setting{value: r.pop("username")})
		if err := cmp.Or(user, identifies(passwordKey)(r, setting{value: r.pop("primary password")})); err != nil {
			return nil, errors.New("a parameter " + err.Error())
		}
		if r.list && r.tls.on {
			usualPort = "6380"
		}
	}
	u := &url.URL{Scheme: "redis", Path: "/" + r.pop(databaseKey)}
	if !regexp.MustCompile(`^/\d*$`).MatchString(u.Path) {
		return nil, misread("database number")
	}
	if user, password := r.pop(userKey), r.pop(passwordKey); user+password != "" {
		u.User = url.UserPassword(user, password)
	}
	if password, given := r.values["primary password"]; given {
		r.values[passwordKey] = password
		r.pop("primary password")
	}
	switch level := r.tls.security(); {
	case r.tls.on && level < VerifyFull:
		u.Scheme, r.values["skip_verify"] = "rediss", "true"
	case r.tls.on:
		u.Scheme = "rediss"
	case level != Unstated || r.values["ssl-ca"]+r.values["ssl-cert"]+r.values["ssl-key"] != "":
		return nil, errors.New("it speaks of certificates, so it must begin with rediss:// or have ssl=true")
	}
	addresses[0].host = cmp.Or(addresses[0].host, "localhost")
	u.Host = addresses[0].withPort(usualPort)
	var others []string
	for _, a := range addresses[1:] {
		others = append(others, a.withPort(usualPort))
	}
	r.lists["addr"] = append(others, r.lists["addr"]...)
	u.RawQuery = r.query().Encode()
	return u, nil
}
