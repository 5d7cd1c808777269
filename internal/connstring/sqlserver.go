package connstring

import (
	"errors"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"time"
)

// sqlServerTable has the keys of go-mssqldb, SqlClient, Zongsoft, ODBC, JDBC and Prisma.
func sqlServerTable() table {
	seconds := func(name string) rule { return timeout(name, time.Second, wholeSeconds) }
	entra := refuse("to sign in with Microsoft Entra ID, give mssql.Use a pool of the azuresql driver")
	integrated := func(r *reading, s setting) error {
		if runtime.GOOS != "windows" {
			return errors.New(`works only on Windows; give a user, which may be DOMAIN\name, and a password`)
		}
		return set("integrated", "true")(r, s)
	}
	return table{
		"host server datasource address addr networkaddress servername": identifies(hostKey),
		"port portnumber":                      identifies(portKey),
		"instance instancename":                identifies("instance"),
		"database databasename initialcatalog": identifies(databaseKey),
		"user username userid uid":             identifies(userKey),
		"password pwd":                         identifies(passwordKey),
		"schema":                               identifies("schema"),
		"failoverpartner":                      identifies("failoverpartner"),
		"failoverport":                         number("failoverport"),
		"failoverpartnerspn":                   as("failoverpartnerspn"),
		"multisubnetfailover":                  oneOf(table{yes + " enabled": set("multisubnetfailover", "true"), no + " disabled": set("multisubnetfailover", "false")}),
		"applicationintent":                    choice("applicationintent", "ReadOnly", "ReadWrite"),
		"protocol":                             choice("protocol", "tcp", "np", "lpc", "admin"),
		"pipe":                                 as("pipe"),
		"appname app applicationname client":   as("app name"),
		"workstationid wsid":                   as("workstation id"),
		"dialtimeout connecttimeout logintimeout timeout": seconds("dial timeout"),
		"connectiontimeout": func(r *reading, s setting) error {
			if r.list { // SqlClient's is for connecting, where go-mssqldb's would cut off a long statement
				return seconds("dial timeout")(r, s)
			}
			return seconds("connection timeout")(r, s)
		},
		"keepalive":      seconds("keepalive"),
		"packetsize":     number("packet size"),
		"log":            number("log"),
		"disableretry":   flag("disableretry"),
		"notraceid":      flag("notraceid"),
		"epaenabled":     flag("epa enabled"),
		"changepassword": as("change password"),
		"serverspn":      as("serverspn"),
		"authenticator":  as("authenticator"),
		"columnencryption columnencryptionsetting": oneOf(table{yes + " enabled": set("columnencryption", "true"), no + " disabled": passOver}),

		"encrypt": oneOf(table{
			"disable dangerplaintext": atLeast(Disable), no + " optional": atLeast(Allow), yes + " mandatory": atLeast(Require),
			"strict": atLeast(VerifyFull),
		}),
		"trustservercertificate": either(trust, checks(VerifyFull)),
		"certificate":            identifies("certificate"),
		"servercertificate":      identifies("servercertificate"),
		"hostnameincertificate":  identifies("hostnameincertificate"),
		"tlsmin":                 choice("tlsmin", "1.0", "1.1", "1.2", "1.3"),

		"driver": func(r *reading, s setting) error {
			r.tls.on = regexp.MustCompile(`(?i)driver (1[89]|[2-9]\d) `).MatchString(s.value) // which encrypt by default
			return nil
		},

		"integratedsecurity trustedconnection": oneOf(table{yes + " sspi": integrated, no: passOver}),
		"authentication fedauth": func(r *reading, s setting) error {
			if value := fold(s.value); value == "sqlpassword" || value == "notspecified" {
				return nil
			}
			return entra(r, s)
		},
		"accesstoken":                   entra,
		"truststore truststorepassword": refuse(usePEM),
		"attachdbfilename extendedproperties initialfilename userinstance": refuse("attach the file on the server, and name its database"),
		"replication contextconnection":                                    refuse("leave it out"),
		"dsn filedsn odbcconnect":                                          refuse("give the server and the database themselves"),

		poolKeys: passOver,
		`multipleactiveresultsets marsconnection connectretrycount connectretryinterval poolblockingperiod language currentlanguage
		transactionbinding typesystemversion asynchronousprocessing transparentnetworkipresolution ipaddresspreference
		sendstringparametersasunicode selectmethod responsebuffering querytimeout isolationlevel charset tdsversion timezone guidconversion`: passOver,
	}
}

func splitSQLServer(r *reading, text string) ([]setting, error) {
	r.scheme, text = cutScheme(text)
	rest, isURL := strings.CutPrefix(text, "//")
	server, list, _ := strings.Cut(rest, ";")
	// A URL's password may hold a semicolon. What comes before it is then no host and port, or the database follows the host.
	inPassword := regexp.MustCompile(`^[^:;\[]*:(\d*[^\d;]|[^/?]*@[^;]*[?&](?i:database)=)`).MatchString(rest)
	switch ours := r.scheme.engine == SQLServer; {
	case ours && isURL && (r.scheme.jdbc || isList(list) && !strings.ContainsAny(server, "@/?") && !inPassword): // JDBC's form, which is Prisma's too
		r.list, r.scheme.jdbc = true, true
		host, port, err := splitAuthority(server)
		if err != nil {
			return nil, err
		}
		settings, err := splitList(list, ";", braces)
		return append(positional(hostKey, host, portKey, port), settings...), err
	case ours && isURL && r.scheme.name == "sqlserver":
		return splitURL(rest, "instance", url.QueryUnescape)
	case ours && isURL:
		return splitURL(rest, databaseKey, url.QueryUnescape)
	case !ours && r.scheme.engine != "" || !isList(text):
		return nil, notOurs(r.scheme, SQLServer, "sqlserver://user:password@host:port?database=name, or a list of settings")
	}
	r.list = true
	if r.scheme.name == "odbc" || regexp.MustCompile(`(?i)(^|;)\s*driver\s*=`).MatchString(text) {
		return splitList(text, ";", braces)
	}
	return splitList(text, ";", adoQuotes)
}

// ReadSQLServer reads a URL, or a string of ADO.NET, ODBC or JDBC. It returns a DSN for go-mssqldb, and any schema.
func ReadSQLServer(text string) (dsn, schema string, _ error) {
	r, err := grammar{splitSQLServer, sqlServerTable(), func(key string) bool { return strings.HasPrefix(key, "krb5-") }}.read(text)
	if err != nil {
		return "", "", err
	}
	if err := placeSQLServer(r); err != nil {
		return "", "", err
	}
	if r.values[databaseKey] == "" {
		return "", "", errors.New("it names no database; add database=name, since the path of a sqlserver:// URL is the instance")
	}
	if user := r.pop(userKey); r.pop("integrated") != "" {
		r.pop(passwordKey) // without a user the driver signs in as the process
	} else if user != "" {
		r.values["user id"] = user
	}
	secureSQLServer(r)
	schema = r.pop("schema")
	return "odbc:" + r.join(func(name, value string) string {
		return name + "={" + strings.ReplaceAll(value, "}", "}}") + "};"
	}), schema, nil
}

// placeSQLServer takes apart a server of the form protocol:host\instance,port.
func placeSQLServer(r *reading) error {
	parts := regexp.MustCompile(`(?is)^(?:(tcp|np|lpc|admin):)?(\\\\.*|[^\\,]*)(?:\\([^,]*))?(?:,(.*))?$`).FindStringSubmatch(r.pop(hostKey))
	if parts == nil || parts[2] == "" {
		return errors.New("it names no server")
	}
	for name, value := range map[string]string{"protocol": strings.ToLower(parts[1]), "instance": parts[3], portKey: parts[4]} {
		if err := identifies(name)(r, setting{key: name, value: strings.TrimSpace(value)}); err != nil {
			return errors.New("its server " + err.Error())
		}
	}
	host, instance := strings.TrimSpace(parts[2]), r.pop("instance")
	switch {
	case r.values["protocol"] == "np" && strings.HasPrefix(host, `\\`):
		r.values["server"] = host
		return nil
	case strings.EqualFold(host, "(localdb)"):
		return errors.New("LocalDB is not supported; give a server that listens on TCP")
	case host == "." || strings.EqualFold(host, "(local)"):
		host = "localhost"
	}
	if !regexp.MustCompile(`^[\pL\pN_$#-]*$`).MatchString(instance) {
		return misread("instance")
	}
	r.values[hostKey] = host
	addresses, err := r.addresses()
	if err != nil {
		return err
	}
	r.values["server"] = strings.TrimSuffix(addresses[0].host+`\`+instance, `\`)
	if addresses[0].port != "" {
		r.values[portKey] = addresses[0].port
	}
	return nil
}

// secureSQLServer encrypts everything if the string speaks of certificates, or is of a kind whose library does so by default.
func secureSQLServer(r *reading) {
	level := r.tls.level
	files := r.values["certificate"] + r.values["servercertificate"] + r.values["hostnameincertificate"]
	if level == Unstated && (r.scheme.jdbc || r.tls != demands{} || files+r.values["tlsmin"] != "") {
		level = Require
	}
	if level != Unstated {
		r.values["encrypt"] = map[Security]string{Disable: "disable", Allow: "false", Require: "true", VerifyFull: "strict"}[level]
	}
	// With Encrypt=False SqlClient does not verify the server, where go-mssqldb would for the login.
	if r.tls.checks == Unstated && (r.tls.trusted || level == Allow && r.list && files == "") {
		r.values["trustservercertificate"] = "true"
	}
	// JDBC's *.domain stands for the server's own name in that domain.
	host, _, _ := strings.Cut(strings.ToLower(r.values["server"]), `\`)
	if domain, wild := strings.CutPrefix(strings.ToLower(r.values["hostnameincertificate"]), "*"); wild && strings.HasSuffix(host, domain) {
		r.pop("hostnameincertificate")
	}
}
