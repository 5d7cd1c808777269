package connstring

import (
	_ "embed"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"
)

// postgresVariables are those that a session may set. Any other can go in options.
//
//go:embed postgres_variables.txt
var postgresVariables string

// postgresTable has the keys of libpq, pgx, Npgsql, Zongsoft, pgJDBC, Prisma, asyncpg, Rails, Django and Supabase.
func postgresTable() table {
	const attrs = "target_session_attrs"
	unprepared := set("default_query_exec_mode", "exec")
	return table{
		"host server hostaddr":     identifies(hostKey),
		"port":                     identifies(portKey),
		"database dbname db":       identifies(databaseKey),
		"user username userid uid": identifies(userKey),
		"password pwd psw":         identifies(passwordKey),
		"schema":                   identifies("schema"),
		"searchpath currentschema schemasearchpath": identifies("search_path"),
		"service":                             identifies("service"),
		"servicefile":                         as("servicefile"),
		"passfile":                            as("passfile"),
		"options":                             as("options"),
		"applicationname client":              as("application_name"),
		"connecttimeout timeout logintimeout": timeout("connect_timeout", time.Second, wholeSeconds),
		"targetsessionattrs targetsessionattributes targetservertype": oneOf(table{
			"any preferprimary": set(attrs, "any"), "primary master": set(attrs, "primary"), "readwrite": set(attrs, "read-write"),
			"standby secondary slave": set(attrs, "standby"), "readonly": set(attrs, "read-only"),
			"preferstandby prefersecondary preferslave": set(attrs, "prefer-standby"),
		}),
		"readonly":                 either(set("default_transaction_read_only", "on"), passOver),
		"pgbouncer":                either(unprepared, passOver),
		"preparedstatements":       either(passOver, unprepared),
		"defaultqueryexecmode":     choice("default_query_exec_mode", "cache_statement", "cache_describe", "describe_exec", "exec", "simple_protocol"),
		"statementcachecapacity":   number("statement_cache_capacity"),
		"descriptioncachecapacity": number("description_cache_capacity"),
		"minprotocolversion":       as("min_protocol_version"),
		"maxprotocolversion":       as("max_protocol_version"),

		"sslmode": oneOf(modes()),
		"ssl": modeOr(func(r *reading, s setting) error {
			if r.scheme.jdbc || r.list {
				return turnOn(r, s)
			}
			return atLeast(Require)(r, s)
		}),
		"requiressl":             either(atLeast(Require), passOver),
		"sslaccept":              all(sslAccept(), as("sslaccept")),
		"trustservercertificate": either(trust, checks(VerifyFull)),
		"sslfactory": oneOf(table{
			"org.postgresql.ssl.nonvalidatingfactory": trust, "org.postgresql.ssl.libpqfactory": passOver,
			"org.postgresql.ssl.defaultjavasslfactory": checks(VerifyFull),
		}),
		"sslrootcert rootcertificate":   identifies("sslrootcert"),
		"sslcert sslcertificate":        identifies("sslcert"),
		"sslkey":                        identifies("sslkey"),
		"sslpassword certificatesecret": as("sslpassword"),
		"sslminprotocolversion":         tlsVersions,
		"sslsni":                        either(set("sslsni", "1"), set("sslsni", "0")),
		"sslcertmode":                   choice("sslcertmode", "disable", "allow", "require"),
		"sslnegotiation":                choice("sslnegotiation", "postgres", "direct"),
		"channelbinding":                choice("channel_binding", "disable", "prefer", "require"),
		"requireauth":                   as("require_auth"),
		"krbsrvname kerberosservicename kerberosservername": as("krbsrvname"),
		"krbspn": as("krbspn"),

		"gssencmode gssencryptionmode":                oneOf(table{"disable allow prefer": passOver}),
		"sslidentity":                                 refuse(usePEM),
		"sslcrl sslcrldir checkcertificaterevocation": refuse(noRevocation),
		"integratedsecurity requirepeer":              refuse("sign in with a password or a certificate"),

		poolKeys: passOver,
		`keepalive keepalives keepalivesidle keepalivesinterval keepalivescount tcpkeepalive tcpkeepalivetime tcpkeepaliveinterval
		fallbackapplicationname sslcompression loadbalancehosts loadbalanceenabled loadbalancelifetime hostrecheckseconds
		cancellationtimeout internalcommandtimeout encoding clientencoding includeerrordetail errordetailed logparameters
		includefailedbatchedcommand maxautoprepare autoprepareminusages readbuffersize writebuffersize socketreceivebuffersize
		socketsendbuffersize noresetonclose multiplexing writecoalescingbufferthresholdbytes arraynullabilitymode loadtablecomposites
		servercompatibilitymode eftemplatedatabase efadmindatabase
		preparethreshold preparedstatementcachequeries preparedstatementcachesizemib preparedstatementcachesize preferquerymode
		rewritebatchedinserts stringtype defaultrowfetchsize binarytransfer autosave assumeminserverversion loggerlevel tcpnodelay
		useunicode characterencoding charset serverversion minmessages advisorylocks statementlimit disableserversidecursors
		uselibpqcompat supa workaround`: passOver,
	}
}

func splitPostgres(r *reading, text string) ([]setting, error) {
	r.scheme, text = cutScheme(text)
	rest, isURL := strings.CutPrefix(text, "//")
	switch {
	case r.scheme.engine == PostgreSQL && isURL && r.scheme.jdbc:
		return splitURL(rest, databaseKey, url.QueryUnescape)
	case r.scheme.engine == PostgreSQL && isURL:
		// For libpq a + is no space, and a ? or a # does not end a password.
		login := regexp.MustCompile(`^[^/=]*@`).FindString(rest)
		return splitURL(strings.NewReplacer("?", "%3F", "#", "%23").Replace(login)+rest[len(login):], databaseKey, url.PathUnescape)
	case r.scheme.engine != "" && r.scheme.engine != PostgreSQL, text != "" && !isList(strings.ReplaceAll(text, ".", "_")):
		return nil, notOurs(r.scheme, PostgreSQL, "postgres://user:password@host:port/database, or a list of settings")
	case !strings.Contains(text, ";"), regexp.MustCompile(`(?s)^[a-z\d_.]+\s*=\s*('(\\.|[^'\\])*'|[^\s;]*)(\s+\w+\s*=|$)`).MatchString(text):
		return splitKeywords(text)
	}
	r.list = true
	return splitList(text, ";", adoQuotes)
}

// Postgres is what a string says of a PostgreSQL database.
type Postgres struct {
	// Keywords is a DSN for pgx. What it leaves out comes from the PG variables.
	Keywords string
	Schema   string
	// MinTLSVersion is zero unless it is above Go's own.
	MinTLSVersion uint16
}

// ReadPostgres reads a URL, libpq's keywords or an ADO.NET string.
func ReadPostgres(text string) (Postgres, error) {
	r, err := grammar{splitPostgres, postgresTable(), func(key string) bool {
		// An extension's variable has a dot. The server takes any such name, so none may look as if it were about TLS.
		extension := regexp.MustCompile(`^\w+(\.\w+)+$`).MatchString(key) && !regexp.MustCompile(`(^|\.)(ssl|tls)`).MatchString(key)
		return extension || isListed(postgresVariables, key)
	}}.read(text)
	if err != nil {
		return Postgres{}, err
	}
	addresses, err := r.addresses()
	if err != nil {
		return Postgres{}, err
	}
	var hosts, ports []string
	for _, a := range addresses {
		hosts, ports = append(hosts, a.host), append(ports, a.port)
	}
	for name, list := range map[string][]string{hostKey: hosts, portKey: ports} {
		if strings.Join(list, "") != "" {
			r.values[name] = strings.Join(list, ",")
		}
	}
	r.takePrismasAuthority("sslcert", "sslkey", "sslrootcert")
	level := r.tls.security()
	modeElsewhere := r.values["service"]+os.Getenv("PGSERVICE")+os.Getenv("PGSSLMODE") != ""
	if level == Unstated && r.values["sslrootcert"] != "" && !r.tls.trusted && !modeElsewhere {
		level = VerifyCA // pgx's default would leave the authority unused
	}
	if level != Unstated {
		r.values["sslmode"] = [...]string{
			Disable: "disable", Allow: "allow", Prefer: "prefer", Require: "require", VerifyCA: "verify-ca", VerifyFull: "verify-full",
		}[level]
	}
	schema := r.pop("schema")
	keywords := r.join(func(name, value string) string {
		return name + "='" + strings.NewReplacer(`\`, `\\`, "'", `\'`).Replace(value) + "' "
	})
	return Postgres{Keywords: keywords, Schema: schema, MinTLSVersion: r.tls.minVersion}, nil
}
