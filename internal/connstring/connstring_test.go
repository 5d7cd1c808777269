package connstring

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests only read strings, and reach none of the hosts that they name.

// meaning reads a string, and writes the result on one line.
func meaning(engine Engine, text string) (string, error) {
	plain := func(query url.Values) string {
		text, _ := url.QueryUnescape(query.Encode())
		return text
	}
	switch engine {
	case PostgreSQL:
		p, err := ReadPostgres(text)
		return strings.TrimSpace(strings.ReplaceAll(p.Keywords, "'", "") + p.Schema), err
	case MySQL:
		m, err := ReadMySQL(text)
		level := []string{"", "disable", "allow", "prefer", "require", "verify-ca", "verify-full"}[m.Security]
		line := fmt.Sprintf("%s:%s@%s%v/%s %s %s %s", m.User, m.Password, m.Network, m.Addresses, m.Database, level, m.Certificates.Authority, plain(m.Parameters))
		return strings.Join(strings.Fields(line), " "), err
	case SQLServer:
		dsn, schema, err := ReadSQLServer(text)
		return strings.NewReplacer("odbc:", "", "={", "=", "};", ";").Replace(dsn) + schema, err
	case Redis:
		u, err := ReadRedis(text)
		return fmt.Sprint(u), err
	default:
		file, err := ReadSQLite(text)
		return strings.TrimSpace(file.Name + " " + plain(file.Parameters)), err
	}
}

func understood() map[Engine][][2]string {
	const (
		postgres = "database=post host=db password=tea user=broker"
		mysql    = "broker:tea@tcp[db:3306]/post "
		mssql    = "password=tea;server=db;user id=broker;"
	)
	return map[Engine][][2]string{
		PostgreSQL: {
			{"Host=db;Port=5432;Database=post;Username=broker;Password=tea", "database=post host=db password=tea port=5432 user=broker"},
			{"Server=db;Database=post;UserName=broker;Password=tea", postgres},
			{" server = db ; DATABASE=post;;\r\n User Id=broker; Password='tea'; Pooling=true;\r\n", postgres},
			{"pgsql:host=db;dbname=post;user=broker;password=tea", postgres},
			{"postgres:host=db dbname = post user='broker' password=tea", postgres},
			{"postgresql+asyncpg://broker:tea@db/post\n", postgres},
			{"POSTGRES://broker:tea@db/post?pool_max_conns=10&keepalives_idle=30&pool=5&encoding=unicode", postgres},
			{"postgres://broker:tea@db/post?schema=mq&connection_limit=1", postgres + " mq"},
			{"jdbc:postgresql://db/post?user=broker&password=tea", postgres},
			{"", ""},
			{"postgres://", ""},
			{"postgres://a:p@s?s#+@db", "host=db password=p@s?s#+ user=a"},
			{`Host=db;Password="a;""b"" c"`, `host=db password=a;"b" c`},
			{`password='a;b=c' host=db`, "host=db password=a;b=c"},
			{`a.b=';' host=db`, "a.b=; host=db"},
			{"Host=a:5433,b;Port=6432;Target Session Attributes=ReadWrite", "host=a,b port=5433,6432 target_session_attrs=read-write"},
			{"postgres://localhost:5433/post?host=/run/postgresql", "database=post host=/run/postgresql port=5433"},
			{"postgres://%2Frun%2Fpostgresql", "host=/run/postgresql"},
			{"postgres://[::1]:5433?statement_timeout=5s&citus.x=on", "citus.x=on host=::1 port=5433 statement_timeout=5s"},
			{"Host=db;Search Path=mq,public;Timeout=00:01:30;Client=shop", "application_name=shop connect_timeout=90 host=db search_path=mq,public"},
			{"host=db search_path='mq, public'", "host=db search_path=mq, public"},
			{"Options=-c search_path=mq;Host=db", "host=db options=-c search_path=mq"},
			{"postgres://postgres.ref@db:6543?sslmode=require&supa=base-pooler.x&pgbouncer=true",
				"default_query_exec_mode=exec host=db port=6543 sslmode=require user=postgres.ref"},
			{"postgresql://db?sslmode=require&channel_binding=require&options=endpoint%3Dep-1",
				"channel_binding=require host=db options=endpoint=ep-1 sslmode=require"},
			{"Host=db;SSL Mode=VerifyFull;Root Certificate=ca.pem", "host=db sslmode=verify-full sslrootcert=ca.pem"},
			{"Host=db;Ssl Mode=Require;Trust Server Certificate=true", "host=db sslmode=require"},
			{"Host=db;Ssl Mode=Require;Trust Server Certificate=false", "host=db sslmode=verify-full"},
			{"Host=db;Ssl Mode=Disable;Trust Server Certificate=false", "host=db sslmode=disable"},
			{"Host=db;Root Certificate=ca.pem", "host=db sslmode=verify-ca sslrootcert=ca.pem"},
			{"jdbc:postgresql://db?ssl=true", "host=db sslmode=verify-full"},
			{"jdbc:postgresql://db?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory", "host=db sslmode=require"},
			{"postgres://db?sslmode=verify-full&ssl=true&sslmode=disable", "host=db sslmode=verify-full"},
			{"postgres://db?sslaccept=strict&sslcert=ca.pem", "host=db sslmode=verify-full sslrootcert=ca.pem"},
		},
		MySQL: {
			{"Server=db;Database=post;UserName=broker;Password=tea", mysql + "prefer"},
			{`Server="db"; Port=3306; Database=post; Uid=broker; Pwd=tea; SslMode=VerifyCA; SslCa=ca.pem`, mysql + "verify-ca ca.pem"},
			{"mysql:host=db;dbname=post;user=broker;password=tea;SslMode=None", mysql + "disable"},
			{"broker:tea@tcp(db)/post?parseTime=true&timeout=5s&strict=true", mysql + "disable timeout=5s"},
			{"mysql:a=b@tcp(db)/post", "mysql:a=b@tcp[db:3306]/post disable"},
			{"postgres:tea@/post", "postgres:tea@tcp[127.0.0.1:3306]/post disable"},
			{"broker@cloud(project:region:one)/post?tls=mine", "broker:@cloud[project:region:one]/post tls=mine"},
			{"mysql://broker@localhost/post?socket=/run/mysql.sock", "broker:@unix[/run/mysql.sock]/post disable"},
			{"mysql+pymysql://broker:tea@db/post?charset=utf8mb4&wait_timeout=5", mysql + "prefer wait_timeout=5"},
			{"jdbc:mysql:loadbalance://a,b:3307/post?connectTimeout=1500", ":@tcp[a:3306 b:3307]/post prefer timeout=1.5s"},
			{"mysql://broker:tea@db/post?ssl-mode=REQUIRED", mysql + "require"},
			{"mysql://broker:tea@db/post?ssl-mode=REQUIRED&ssl-ca=ca.pem", mysql + "verify-ca ca.pem"},
			{"mysql://broker:tea@db/post?useSSL=false&verifyServerCertificate=true", mysql + "disable"},
			{"jdbc:mysql://db/post?user=broker&password=tea&useSSL=true&verifyServerCertificate=true", mysql + "verify-ca"},
			{"jdbc:mariadb://db/post?user=broker&password=tea&useSsl=true", mysql + "verify-full"},
			{"mysql://broker:tea@db/post?sslaccept=accept_invalid_certs", mysql + "require"},
			{"mysql://broker:tea@db/post?tls-version=TLSv1.2", mysql + "prefer"},
			{"mysql://broker:tea@db/post?trustServerCertificate=true", mysql + "prefer"},
			{"mysql://broker:tea@db/post?sslaccept=strict", mysql + "verify-full"},
			{`mysql://broker:tea@db/post?ssl={"rejectUnauthorized":true}`, mysql + "verify-full"},
			{"mysql://broker:tea@db/post?ssl-ca=ca.pem", mysql + "verify-full ca.pem"},
			{"mysql://broker:tea@db/post?ssl-ca=ca.pem&tls=skip-verify", mysql + "require ca.pem"},
		},
		SQLServer: {
			{"Server=db;Database=post;UserName=broker;Password=tea", "database=post;" + mssql},
			{"Server=db;Database=post;UserName=broker;Password=tea;TrustServerCertificate=true",
				"database=post;encrypt=true;password=tea;server=db;trustservercertificate=true;user id=broker;"},
			{"Server=tcp:db,1433;Initial Catalog=post;Persist Security Info=False;MultipleActiveResultSets=False;Encrypt=True;" +
				`TrustServerCertificate=False;Connection Timeout=30;Authentication="Sql Password"`,
				"database=post;dial timeout=30;encrypt=true;port=1433;protocol=tcp;server=db;"},
			{`Data Source=(local)\EXPRESS;Database=post;Encrypt=False`, `database=post;encrypt=false;server=localhost\EXPRESS;trustservercertificate=true;`},
			{"Driver={ODBC Driver 18 for SQL Server};Server=db;Database=post;Uid=broker;Pwd={tea}", "database=post;encrypt=true;" + mssql},
			{"jdbc:sqlserver://a.db.test:1433;databaseName=post;password={a;b};hostNameInCertificate=*.db.test",
				"database=post;encrypt=true;password=a;b;port=1433;server=a.db.test;"},
			{"sqlserver://db;database=post;user=broker;password=tea;schema=mq", "database=post;encrypt=true;" + mssql + "mq"},
			{"sqlserver://sa:p;w=d@db?database=post", "database=post;password=p;w=d;server=db;user id=sa;"},
			{"sqlserver://sa:12;w=d@db?database=post", "database=post;password=12;w=d;server=db;user id=sa;"},
			{"sqlserver://db:1433;database=post;user=sa@db", "database=post;encrypt=true;port=1433;server=db;user id=sa@db;"},
			{"mssql+pyodbc://broker:tea@db/post?driver=ODBC+Driver+17+for+SQL+Server", "database=post;" + mssql},
		},
		SQLite: {
			{"DataSource=broker.db;PRAGMA:optimize;PRAGMA:journal_mode=WAL;PRAGMA:synchronous=NORMAL;", "broker.db"},
			{"Database=broker.db", "broker.db"},
			{`Version=3;Data Source="C:\a;b\broker.db";Read Only=True;Password=`, `C:\a;b\broker.db mode=ro`},
			{"Data Source=file:broker.db?vfs=unix;Mode=ReadWrite;Cache=Shared", "file:broker.db mode=rw&vfs=unix"},
			{"sqlite3:app.db", "app.db"},
			{"sqlite:////var/app.db", "//var/app.db"},
			{"sqlite+pysqlite:///app.db", "app.db"},
			{"./a=b.db", "./a=b.db"},
			{"file:./dev.db?connection_limit=1&_pragma=a(1)&_pragma=b(2)", "file:./dev.db _pragma=a(1)&_pragma=b(2)"},
		},
		Redis: {
			{"redis://:tea@db/2?family=0&pool_size=3", "redis://:tea@db:6379/2?pool_size=3"},
			{"valkeys://db?password=tea&db=2", "rediss://:tea@db:6379/2"},
			{"rediss://db?ssl_cert_reqs=CERT_NONE", "rediss://db:6379/?skip_verify=true"},
			{"redis://db:6380?ssl=true&ssl_ca_certs=ca.pem", "rediss://db:6380/?ssl-ca=ca.pem"},
			{"db:6380,password=te=a=,ssl=True,abortConnect=False", "rediss://:te=a=@db:6380/"},
			{"redis:6379", "redis://redis:6379/"},
			{"redis:a,b,serviceName=main", "redis://a:26379/?addr=b%3A26379&master_name=main"},
			{"server=db;port=6390;password=;database=1", "redis://db:6390/1"},
		},
	}
}

func TestStringsAsPeopleHaveThem(t *testing.T) {
	t.Setenv("PGSSLMODE", "")
	t.Setenv("PGSERVICE", "")
	for engine, cases := range understood() {
		for _, c := range cases {
			got, err := meaning(engine, c[0])
			if assert.NoError(t, err, c[0]) {
				assert.Equal(t, c[1], got, c[0])
			}
		}
	}
}

func refused() map[Engine][][2]string {
	return map[Engine][][2]string{
		PostgreSQL: {
			{"postgres://a:hunter2@db/post?colour=red", `"colour" is unknown`},
			{"Host=db;Password=hunter2;Colour=red", `"Colour" is unknown`},
			{"Host=db;Password=a;hunter2", "part of a password"},
			{"Host=db;Password=a;hunter2=b", "part of a password"},
			{"postgres://a:1/b?hunter2=c@db/post", "part of a password"},
			{"postgres://a:hunter2/b@db/post", "percent-encode"},
			{"Database=post;Password=hunter2", "no server"},
			{"Host=db;Server=other", `"Server" contradicts the "Host"`},
			{"postgres://db?currentSchema=a&search_path=b", `"search_path" contradicts`},
			{"Host=db,Password=hunter2", `"Host" runs into`},
			{"options=-c search_path=b;host=db;password=hunter2", "runs into"},
			{`Host=db;Password="hunter2`, "quotes of setting number 2"},
			{"Host=db;Port=hunter2", "port"},
			{"Host=db;SSL Mode=hunter2", `"SSL Mode" must be one of`},
			{"Host=db;Check Certificate Revocation=true", "revocation"},
			{"postgres://db?ssl.mode=require", `"ssl.mode" is unknown`},
			{"postgres://db?a.b%20c=d", `"a.b c" is unknown`},
			{"postgres://db?gssencmode=require", "gssencmode"},
			{"postgres://db?sslidentity=a.p12", "PEM"},
			{"jdbc:mysql://a:hunter2@db", "for MySql"},
			{"prisma+postgres://db/?api_key=hunter2", "not of the form"},
			{"host=" + strings.Repeat("a", maxLength), "64 KiB"},
		},
		MySQL: {
			{"mysql://a:hunter2@db/post?colour=red", `"colour" is unknown`},
			{"mysql://a:hunter2@db", "no database"},
			{"mysql://a@db/post?user=b", "contradicts"},
			{"mysql://db/post?socket=/run/mysql.sock", "both a host and a socket"},
			{"mysql://db/post?tls=mine&ssl-mode=REQUIRED", "no other mode"},
			{"Server=db,3306;Database=post", "host"},
			{"Server=db;Database=post;CertificateFile=a.pfx", `"CertificateFile" is not supported`},
			{"mysql+srv://a:hunter2@db/post", "not of the form"},
		},
		SQLServer: {
			{"Server=db;Database=post;fedauth=ActiveDirectoryDefault", `"fedauth" is not supported`},
			{"Server=db;Database=post;Authentication=Active Directory Password", "Entra"},
			{"Server=db;Database=post;Encrypted=true", `"Encrypted" is unknown`},
			{"Server=db;Database=post;tlsmin=13", `"tlsmin" must be`},
			{"Server=db,1433;Port=1444;Database=post", "contradicts"},
			{`Server=(localdb)\MSSQLLocalDB;Database=post`, "LocalDB"},
		},
		SQLite: {
			{"Data Source=a.db;Password=hunter2", "cannot be encrypted"},
			{"Data Source=a.db;PRAGMA:key=hunter2", "cannot be encrypted"},
			{"Data Source=a;Mode=Memory", "Memory factory"},
			{"Data Source=:memory:", "Memory factory"},
			{"Data Source=|DataDirectory|a.db", "folder's path"},
			{"Server=db;Database=post", `"Server" is unknown`},
			{"DataSorce=a.db", `"DataSorce" is unknown`},
			{"a.db;Version=3", "not the path"},
			{`sqlite:"DataSource=a.db"`, "inside quotes"},
			{"'a.db'", "inside quotes"},
			{"\ufeffDataSource=a.db", "not the path"},
			{"a.db;", "not the path"},
			{"jdbc:h2:a", "not the path"},
		},
		Redis: {
			{"db,password=a,hunter2", "part of a password"},
			{"redis://db?ssl_cert_reqs=required", "rediss://"},
			{"redis://:a@db?password=hunter2", "contradicts"},
			{"redis://db/1?db=2", "contradicts"},
		},
	}
}

func TestARefusalNamesThePartAndNoPassword(t *testing.T) {
	for engine, cases := range refused() {
		for _, c := range cases {
			_, err := meaning(engine, c[0])
			assert.ErrorContains(t, err, c[1], "%.100s", c[0])
			assert.NotContains(t, fmt.Sprint(err), "hunter2")
		}
	}
}

func TestEachKeyHasOneRuleAndCanBeFound(t *testing.T) {
	for _, rows := range []table{postgresTable(), mysqlTable(), sqlServerTable(), sqliteTable(), redisTable(), modes()} {
		seen := map[string]bool{}
		for keys := range rows {
			for key := range strings.FieldsSeq(keys) {
				assert.False(t, seen[key], key)
				assert.Equal(t, fold(key), key)
				seen[key] = true
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, all := range []map[Engine][][2]string{understood(), refused()} {
		for engine, cases := range all {
			for _, c := range cases {
				f.Add(string(engine), c[0][:min(len(c[0]), 500)])
			}
		}
	}
	f.Fuzz(func(t *testing.T, engine, text string) {
		if _, err := meaning(Engine(engine), FromZongsoft(text)); err != nil {
			require.NotRegexp(t, "[\x00-\x1f]", err.Error())
		}
		// What is written for a driver means the same when it is read again.
		if first, err := ReadPostgres(text); err == nil {
			second, err := ReadPostgres(first.Keywords)
			require.NoError(t, err)
			require.Equal(t, first.Keywords, second.Keywords)
		}
	})
}

func FuzzAnEscapedPasswordIsKept(f *testing.F) {
	f.Add(`p@s:s/w?o#r%d &='"(;){}\`)
	f.Add(";Host=other")
	f.Fuzz(func(t *testing.T, password string) {
		if strings.ContainsRune(password, 0) || len(password) > 1000 {
			return
		}
		for _, text := range []string{
			`Server=db;Password="` + strings.ReplaceAll(password, `"`, `""`) + `";Database=post`,
			`Password='` + strings.ReplaceAll(password, `'`, `''`) + `';Server=db;Database=post`,
			"mysql://" + url.UserPassword("a", password).String() + "@db/post",
			"jdbc:mysql://db/post?password=" + url.QueryEscape(password),
		} {
			db, err := ReadMySQL(text)
			require.NoError(t, err)
			require.Equal(t, []string{password, "db:3306", "post"}, []string{db.Password, db.Addresses[0], db.Database})
		}
	})
}
