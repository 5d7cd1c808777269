package connstring

import (
	"cmp"
	_ "embed"
	"errors"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/restante-mq/restante/internal/serverurl"
)

// mysqlVariables are those that a session may set on MySQL or MariaDB. Any other can go in sessionVariables.
//
//go:embed mysql_variables.txt
var mysqlVariables string

// mysqlTable has the keys of go-sql-driver, the mysql client, MySqlConnector, Connector/NET, Zongsoft,
// both Connector/Js, Prisma, Node's mysql2, PyMySQL and Rails.
func mysqlTable() table {
	duration := func(name string, unit time.Duration) rule { return timeout(name, unit, time.Duration.String) }
	return table{
		"host server datasource address addr networkaddress": identifies(hostKey),
		"port": identifies(portKey),
		"socket unixsocket socketpath localsocket": identifies("socket"),
		"database dbname initialcatalog":           identifies(databaseKey),
		"user username userid uid":                 identifies(userKey),
		"password pwd":                             identifies(passwordKey),
		"protocol connectionprotocol":              oneOf(table{"tcp socket sockets unix unixsocket": passOver}),
		"sessionvariables":                         sessionVariables,
		"timeout connectiontimeout":                duration("timeout", time.Second),
		"connecttimeout": func(r *reading, s setting) error {
			if !r.list && strings.EqualFold(s.key, "connectTimeout") { // as Java and Node spell it
				return duration("timeout", time.Millisecond)(r, s)
			}
			return duration("timeout", time.Second)(r, s)
		},
		"readtimeout":                                   duration("readTimeout", time.Second),
		"writetimeout":                                  duration("writeTimeout", time.Second),
		"compress usecompression compressible":          flag("compress"),
		"allowcleartextpasswords enablecleartextplugin": flag("allowCleartextPasswords"),
		"allowfallbacktoplaintext":                      flag("allowFallbackToPlaintext"),
		"allownativepasswords":                          flag("allowNativePasswords"),
		"allowoldpasswords":                             flag("allowOldPasswords"),
		"checkconnliveness":                             flag("checkConnLiveness"),
		"clientfoundrows":                               flag("clientFoundRows"),
		"rejectreadonly":                                flag("rejectReadOnly"),
		"connectionattributes":                          as("connectionAttributes"),
		"serverpubkey":                                  as("serverPubKey"),

		"tls": func(r *reading, s setting) error {
			take, found := lookUp(table{
				yes: atLeast(VerifyFull), no: atLeast(Disable), "skipverify": all(trust, atLeast(Require)), "preferred": all(trust, atLeast(Prefer)),
			}, s.value)
			if !found { // the name of a configuration that the program has registered
				take = identifies("tls")
			}
			return take(r, s)
		},
		"sslmode": oneOf(modes()),
		"ssl":     modeOr(turnOn),
		"usessl": either(func(r *reading, s setting) error {
			if r.scheme.name == "mariadb" { // only MariaDB's Connector/J verifies by default
				return turnOn(r, s)
			}
			return atLeast(Require)(r, s)
		}, atLeast(Disable)),
		"requiressl encrypt":      either(atLeast(Require), passOver),
		"ssldisabled":             either(atLeast(Disable), atLeast(Prefer)),
		"sslaccept":               all(sslAccept(), atLeast(Require), as("sslaccept")), // on MySQL, Prisma then insists on TLS
		"verifyservercertificate": either(checks(VerifyCA), trust),
		"trustservercertificate":  either(trust, checks(VerifyFull)),
		"sslverifycert":           either(atLeast(VerifyCA), trust),
		"sslverifyidentity sslcheckhostname sslverifyservercert": either(atLeast(VerifyFull), passOver),
		"sslca cacertificatefile serversslcert":                  identifies("ssl-ca"),
		"sslcert sslcertification":                               identifies("ssl-cert"),
		"sslkey":                                                 identifies("ssl-key"),
		"tlsversion tlsversions enabledtlsprotocols enabledsslprotocolsuites": tlsVersions,

		`certificatefile certificatepassword certificatesecret certificatestorelocation certificatethumbprint certificatedigest sslidentity
		sslcapath trustcertificatekeystoreurl clientcertificatekeystoreurl truststore keystore`: refuse(usePEM),
		"sslcrl sslcrlpath": refuse(noRevocation),
		"sslcipher tlsciphersuites enabledsslciphersuites": refuse(noCiphers),
		"serverrsapublickeyfile":                           refuse("verify the server by TLS"),
		"integratedsecurity serverspn":                     refuse("sign in with a password or a certificate"),
		"pipe pipename sharedmemoryname":                   refuse("connect by TCP or a Unix socket"),
		"initcommand":                                      refuse("give each variable as a setting of its own"),
		"createdatabaseifnotexist":                         passOver, // the server's error names a missing one

		poolKeys: passOver,
		`charset characterset characterencoding encoding useunicode collation connectioncollation charactersetresults
		loc parsetime timetruncate tinyint1isbool allowallfiles columnswithalias interpolateparams multistatements maxallowedpacket strict
		applicationname client loadbalance pipelining keepalive defaultcommandtimeout cancellationtimeout deferconnectionreset
		connectionidlepingtime dnscheckinterval allowloadlocalinfile allowloadlocalinfileinpath allowpublickeyretrieval allowuservariables
		allowzerodatetime convertzerodatetime datetimekind forcesynchronous guidformat oldguids ignorecommandtransaction ignoreprepare
		interactive interactivesession nobackslashescapes serverredirectionmode treattinyasboolean useaffectedrows usexatransactions
		skipcertificaterevocationcheck allowbatch checkparameters logging respectbinaryflags treatblobsasutf8
		servertimezone connectiontimezone timezone uselegacydatetimecode usejdbccomplianttimezoneshift zerodatetimebehavior tinyint1isbit
		autoreconnect failoverreadonly maxreconnects allowmultiqueries rewritebatchedstatements cacheprepstmts prepstmtcachesize
		prepstmtcachesqllimit useserverprepstmts uselocalsessionstate usecursorfetch nullcatalogmeanscurrent tcpkeepalive permitmysqlscheme
		multiplestatements supportbignumbers datestrings waitforconnections localinfile binaryprefix serverversion`: passOver,
	}
}

// sessionVariables takes Connector/J's list of name=value.
func sessionVariables(r *reading, s setting) error {
	next := regexp.MustCompile(`^\s*(\w+)\s*=\s*('[^']*'|[\w.+-]+)\s*(?:,|$)`)
	for list := s.value; list != ""; {
		parts := next.FindStringSubmatch(list)
		if parts == nil {
			return errors.New("must be name=value, with commas between several")
		}
		r.variables[strings.ToLower(parts[1])], list = parts[2], list[len(parts[0]):]
	}
	return nil
}

func splitMySQL(r *reading, text string) ([]setting, error) {
	s, rest := cutScheme(text)
	// In go-sql-driver's form, what looks like a scheme is the user's name.
	own := regexp.MustCompile(`(?s)^(?:([^:]*)(?::(.*))?@)?(?:(tcp[46]?|unix)|([\w-]+)\((.*)\))?/([^/?]*)(?:\?([^/]*|[^@]*))?$`).
		FindStringSubmatch(strings.TrimSpace(text))
	switch ours := s.engine == MySQL || s.engine == ""; {
	case s.engine == MySQL && strings.HasPrefix(rest, "//"):
		r.scheme = s
		return splitURL(rest[len("//"):], databaseKey, url.QueryUnescape)
	case ours && isList(rest) && (own == nil || s.engine == "" || strings.Contains(rest, ";")):
		r.list = true
		return splitList(rest, ";", adoQuotes)
	case own == nil:
		return nil, notOurs(s, MySQL, "mysql://user:password@host:port/database, user:password@tcp(host:port)/database, or a list of settings")
	}
	database, err := url.PathUnescape(own[6])
	if err != nil {
		return nil, misread(databaseKey)
	}
	settings := positional(userKey, own[1], passwordKey, own[2], databaseKey, database)
	if r.values["network"] = own[3] + own[4]; isTCP(r.values["network"]) {
		settings = append(settings, positional(hostKey, own[5])...)
	} else {
		r.values["socket"] = own[5]
	}
	query, err := splitQuery(own[7], url.QueryUnescape)
	return append(settings, query...), err
}

func isTCP(network string) bool { return network == "" || strings.TrimRight(network, "46") == "tcp" }

// MySQLDatabase is what a string says of a MySQL or MariaDB database.
type MySQLDatabase struct {
	Network string
	// Addresses has at least one. An empty one is the driver's usual socket.
	Addresses                []string
	User, Password, Database string
	// Parameters are for go-sql-driver's DSN, and Variables for its Params.
	Parameters url.Values
	Variables  map[string]string
	// Security is Unstated if the parameters name a registered TLS configuration.
	Security     Security
	Certificates serverurl.Certificates
	// MinTLSVersion is zero unless it is above Go's own.
	MinTLSVersion uint16
}

// ReadMySQL reads a URL, go-sql-driver's own form or an ADO.NET string.
func ReadMySQL(text string) (MySQLDatabase, error) {
	r, err := grammar{splitMySQL, mysqlTable(), func(key string) bool { return isListed(mysqlVariables, key) }}.read(text)
	if err != nil {
		return MySQLDatabase{}, err
	}
	r.takePrismasAuthority("ssl-cert", "ssl-key", "ssl-ca")
	db := MySQLDatabase{
		User: r.pop(userKey), Password: r.pop(passwordKey), Database: r.pop(databaseKey), MinTLSVersion: r.tls.minVersion,
		Certificates: serverurl.Certificates{Authority: r.pop("ssl-ca"), Certificate: r.pop("ssl-cert"), Key: r.pop("ssl-key")},
	}
	if db.Network, db.Addresses, err = mysqlAddresses(r); err != nil {
		return db, err
	}
	if db.Database == "" {
		return db, errors.New("it names no database")
	}
	if r.values["tls"] == "" {
		db.Security = mysqlSecurity(r, db.Certificates)
	} else if r.tls.security() != Unstated {
		return db, errors.New(`the setting "tls" names a configuration, so it can have no other mode beside it`)
	}
	db.Parameters, db.Variables = r.query(), r.variables
	return db, nil
}

func mysqlAddresses(r *reading) (network string, list []string, _ error) {
	network, socket := r.pop("network"), r.pop("socket")
	if socket != "" && r.values[hostKey] == "" {
		r.values[hostKey] = "localhost"
	}
	addresses, err := r.addresses()
	switch {
	case err != nil:
		return "", nil, err
	case !isTCP(network):
		return network, []string{socket}, nil
	case socket != "" && (len(addresses) > 1 || addresses[0].host != "localhost" && addresses[0].host != "127.0.0.1"):
		return "", nil, errors.New("it names both a host and a socket")
	case socket != "" || len(addresses) == 1 && isSocket(addresses[0].host):
		return "unix", []string{cmp.Or(socket, addresses[0].host)}, nil
	}
	for _, a := range addresses {
		a.host = cmp.Or(a.host, "127.0.0.1")
		list = append(list, a.withPort("3306"))
	}
	return cmp.Or(network, "tcp"), list, nil
}

func mysqlSecurity(r *reading, certificates serverurl.Certificates) Security {
	switch level := r.tls.security(); {
	case certificates.Given() && level <= Disable && r.tls.trusted:
		return Require
	case certificates.Given() && level <= Disable:
		return VerifyFull
	case certificates.Authority != "" && !r.tls.trusted:
		return max(level, VerifyCA)
	case level != Unstated:
		return level
	case r.tls.minVersion != 0:
		return Require
	case r.tls.versioned || r.tls.trusted:
		return Prefer
	case r.list || r.scheme.jdbc || r.scheme.name != "" && r.scheme.name != "mysql" && r.scheme.name != "mariadb":
		return Prefer // as the libraries that write these do
	default:
		return Disable
	}
}
