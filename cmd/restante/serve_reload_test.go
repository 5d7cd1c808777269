//go:build unix

package main

import (
	"crypto/tls"
	"net/url"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/restante-mq/restante/integration/fixture"
)

// hangUp sends SIGHUP, and returns what the broker has logged by the end of the reload.
func (b served) hangUp() string {
	b.Helper()
	before, outcome := len(b.log()), regexp.MustCompile(`(Reloaded|cannot reload|Nothing to reload).*\n`)
	b.signal(syscall.SIGHUP)
	fixture.Until(b, "it has reloaded", func() bool { return outcome.MatchString(b.log()[before:]) })
	return b.log()[before:]
}

func (b served) reload(settings string) {
	b.Helper()
	b.write("settings.yaml", settings)
	require.Contains(b, b.hangUp(), "Reloaded")
}

func withUsers(users ...string) string {
	return ownSettings + "serve:\n  users:\n    - {" + strings.Join(users, "}\n    - {") + "}\n"
}

// hashed gives another hash each time.
func hashed(password string) string {
	return `passwordHash: "` + string(fixture.Must(bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost))) + `"`
}

func (s scratch) logInMQTT(address *url.URL, user string, will ...string) mqtt5Client {
	s.Helper()
	c := s.speakMQTT(dial(address, nil))
	require.Zero(s, c.logIn(user, user[:1], will...))
	return c
}

// subscribeSTOMP logs in with the first letter of the name as the password.
func (s scratch) subscribeSTOMP(address *url.URL, user, destination string) stompClient {
	s.Helper()
	c := s.speakSTOMP(dial(address, nil))
	require.Contains(s, c.ask(stompLogin(user, user[:1])), "CONNECTED")
	require.Contains(s, c.ask("SUBSCRIBE\nid:1\ndestination:"+destination+"\nreceipt:r\n\n"), "RECEIPT")
	return c
}

func TestAReloadEndsOnlyTheLoginsThatNoLongerHold(t *testing.T) {
	t.Parallel()
	for _, schemes := range [][2]string{{"mqtt", "stomp"}, {"ws/mqtt", "ws/stomp"}} {
		s := newScratch(t)
		s.write("settings.yaml", withUsers("name: same, password: s, role: viewer", "name: hashed, password: h", "name: rehashed, "+hashed("r"),
			"name: changed, "+hashed("c")+", role: viewer", "name: gone, password: g, role: viewer"))
		broker := s.serve("--mqtt-ws=0", "--stomp=0", "--stomp-ws=0", "--http=0", "--config=settings.yaml")
		urls := broker.urls(5)
		mqtt, stomp := map[string]mqtt5Client{}, map[string]stompClient{}
		for _, user := range []string{"same", "hashed", "rehashed", "changed", "gone"} {
			mqtt[user], stomp[user] = s.logInMQTT(urls[schemes[0]], user), s.subscribeSTOMP(urls[schemes[1]], user, "/queue/"+user)
		}

		broker.reload(withUsers("name: same, password: s", "name: hashed, "+hashed("h"), "name: rehashed, "+hashed("r"),
			"name: changed, "+hashed("other")+", role: viewer", "name: new, password: n, role: viewer"))
		for _, user := range []string{"same", "hashed", "rehashed"} {
			assert.True(t, mqtt[user].publish("t", "tea"), user)
			assert.Regexp(t, "tea$", stomp[user].ask("SEND\ndestination:/queue/"+user+"\n\ntea"), user)
		}
		for _, user := range []string{"changed", "gone"} {
			assert.Equal(t, "\xe0\x87", mqtt[user].next()[:2], "not authorized")
			assert.Empty(t, mqttPort{scratch: s}.rest(mqtt[user].conn))
			assert.Regexp(t, "^ERROR\n.*(no longer valid|may not receive)", stomp[user].next())
			assert.NotZero(t, s.speakMQTT(dial(urls[schemes[0]], nil)).logIn(user, user[:1]))
			assert.Contains(t, s.speakSTOMP(dial(urls[schemes[1]], nil)).ask(stompLogin(user, user[:1])), "ERROR")
		}
		s.logInMQTT(urls[schemes[0]], "new")
		s.subscribeSTOMP(urls[schemes[1]], "new", "/queue/new")
		for login, status := range map[string]string{"same:s": "401", "changed:c": "401", "gone:g": "401", "changed:other": "200", "new:n": "200"} {
			site := fixture.Must(url.Parse("http://" + login + "@" + urls["http"].Host))
			assert.Equal(t, status, s.fetch(site, "/")[:3], login)
			assert.Equal(t, status, s.fetch(site, "metrics")[:3], login)
		}
	}
}

func TestAReloadAppliesPermissionsToWhoIsConnected(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", withUsers("name: ann, password: a", "name: bob, password: b, send: [wages], receive: [wages, news]"))
	broker := s.serve("--stomp=0", "--config=settings.yaml")
	urls := broker.urls(2)
	ann, reader, writer := s.logInMQTT(urls["mqtt"], "ann"), s.logInMQTT(urls["mqtt"], "bob"), s.logInMQTT(urls["mqtt"], "bob")
	reader.subscribe("wages")
	reader.subscribe("news")
	queue, topic := s.subscribeSTOMP(urls["stomp"], "bob", "/queue/wages"), s.subscribeSTOMP(urls["stomp"], "bob", "/topic/wages")
	kept := s.subscribeSTOMP(urls["stomp"], "bob", "/queue/news")

	broker.reload(withUsers("name: ann, password: a", "name: bob, password: b, send: [news], receive: [news]"))
	require.False(t, writer.publish("wages", "forged"))
	require.True(t, ann.publish("wages", "secret"))
	require.True(t, writer.publish("news", "tea"))
	require.Regexp(t, "tea$", reader.next())

	for _, c := range []stompClient{queue, topic} {
		require.Regexp(t, "^ERROR\n.*may not receive", c.next())
	}
	require.Regexp(t, "tea$", kept.ask("SEND\ndestination:/queue/news\n\ntea"))
	require.Regexp(t, "^ERROR\n.*may not send", kept.ask("SEND\ndestination:/queue/wages\n\n"))
}

func TestAWillIsHeldToThePermissionsOfItsTime(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", withUsers("name: ann, password: a", "name: bob, password: b", "name: gone, password: g"))
	broker := s.serve("--config=settings.yaml")
	address := broker.active(1).url
	ann, limited, allowed := s.logInMQTT(address, "ann"), s.logInMQTT(address, "bob", "wills/limited"), s.logInMQTT(address, "bob", "wills/allowed")
	s.logInMQTT(address, "gone", "wills/gone")
	ann.subscribe("wills/#")

	broker.reload(withUsers("name: ann, password: a", "name: bob, password: b, send: [wills.allowed]"))
	require.NoError(t, limited.conn.Close())
	broker.awaitLog("wills/limited")
	broker.awaitLog("wills/gone")
	require.NoError(t, allowed.conn.Close())
	require.Contains(t, ann.next(), "wills/allowed")
}

func TestADeniedNameIsClosedToEveryClientWithOrWithoutUsers(t *testing.T) {
	t.Parallel()
	for _, users := range []string{"[]", "[{name: ann, password: a}]"} {
		s := newScratch(t)
		settings := ownSettings + "serve:\n  users: " + users
		s.write("settings.yaml", settings)
		broker := s.serve("--stomp=0", "--config=settings.yaml")
		urls := broker.urls(2)
		reader, writer := s.logInMQTT(urls["mqtt"], "ann"), s.logInMQTT(urls["mqtt"], "ann")
		wide, narrow := s.subscribeSTOMP(urls["stomp"], "ann", "/queue/*.pay"), s.subscribeSTOMP(urls["stomp"], "ann", "/queue/staff")
		require.Equal(t, "\x40\x00\x01", writer.ask(0x33, shortText("staff/pay")+"\x00\x01\x00retained")[:3])

		broker.reload(settings + "\n  deny: [staff.*]")
		require.Equal(t, "\x90\x00\x01\x00\x87", reader.ask(0x82, "\x00\x01\x00"+shortText("staff/pay")+"\x00"), "not authorized")
		reader.subscribe("#")
		require.False(t, writer.publish("staff/pay", "denied"))
		require.True(t, writer.publish("staff", "tea"))
		require.Regexp(t, "tea$", reader.next())

		require.Regexp(t, "^ERROR\n.*may not receive", wide.next())
		require.Regexp(t, "tea$", narrow.ask("SEND\ndestination:/queue/staff\n\ntea"))
		require.Regexp(t, "^ERROR\n.*may not send", narrow.ask("SEND\ndestination:/queue/staff.pay\n\n"))
	}
}

func TestTheFirstUsersEndTheConnectionsThatHadNoLogin(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", ownSettings)
	broker := s.serve("--stomp=0", "--http=0", "--config=settings.yaml")
	urls := broker.urls(3)
	mqtt, stomp := s.logInMQTT(urls["mqtt"], "ann"), s.connectSTOMP(urls["stomp"])
	broker.reload(ownSettings)
	require.True(t, mqtt.publish("t", "tea"))
	require.Equal(t, "200", s.fetch(urls["http"], "/")[:3])

	broker.reload(withUsers("name: ann, password: other"))
	require.Equal(t, "\xe0\x87", mqtt.next()[:2])
	require.Contains(t, stomp.next(), "no longer valid")
	require.Equal(t, "401", s.fetch(urls["http"], "/")[:3])
}

func TestABadFileLeavesTheOldSettingsInForce(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", withUsers("name: ann, password: a"))
	broker := s.serve("--config=settings.yaml")
	address := broker.active(1).url
	connected, others := s.logInMQTT(address, "ann"), withUsers("name: bob, password: hunter2")
	for settings, reason := range map[string]string{
		"":                  "QueueServer",
		ownSettings:         "has no users",
		others + "    - {n": "line",
		others + "    - {name: eve, pasword: hunter2}":           `line 5: unknown key`,
		others + "    - {name: eve, password: '${NO_SUCH_ONE}'}": "NO_SUCH_ONE",
		others + "  tls: {certificate: none.crt, key: none.key}": "none.crt",
	} {
		s.write("settings.yaml", settings)
		assert.Regexp(t, "old settings stay in force\n.*"+reason, broker.hangUp())
	}
	require.NoError(t, os.Remove(s.path("settings.yaml")))
	assert.Regexp(t, "old settings stay in force\n.*no such file", broker.hangUp())

	require.True(t, connected.publish("t", "tea"))
	s.logInMQTT(address, "ann")
	require.NotZero(t, s.speakMQTT(dial(address, nil)).logIn("bob", "hunter2"))
	require.NotContains(t, broker.log(), "hunter2")

	s.write("settings.yaml", strings.Replace(others, "restante.db", "other.db", 1))
	assert.Regexp(t, "(?s)connection needs a restart.*Reloaded", broker.hangUp())
	require.Zero(t, s.speakMQTT(dial(address, nil)).logIn("bob", "hunter2"))
}

func TestAReloadRenewsTheCertificateOfEveryPort(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	old := fixture.NewAuthority(t, s.dir, "own").ClientConfig()
	s.write("settings.yaml", ownSettings+"serve: {tls: {certificate: own.crt, key: own.key}}")
	broker := s.serve("--mqtt-ws=0", "--stomp=0", "--stomp-ws=0", "--http=0", "--config=settings.yaml")
	urls := broker.urls(5)
	requirePresents := func(trusted, other *tls.Config) {
		t.Helper()
		for name, address := range urls {
			conn, err := dial(address, trusted)
			require.NoError(t, err, name)
			conn.Close()
			require.ErrorAs(t, fixture.ErrorOf(dial(address, other)), new(*tls.CertificateVerificationError), name)
		}
	}
	connected := s.speakMQTT(dial(urls["wss/mqtt"], old))
	require.Zero(t, connected.logIn("a", "b"))

	next := fixture.NewAuthority(t, s.dir, "next")
	require.NoError(t, os.Rename(next.CertFile, s.path("own.crt")))
	require.Regexp(t, "old settings stay in force\n.*does not match", broker.hangUp())
	requirePresents(old, next.ClientConfig())

	require.NoError(t, os.Rename(next.KeyFile, s.path("own.key")))
	require.Contains(t, broker.hangUp(), "Reloaded")
	requirePresents(next.ClientConfig(), old)

	s.write("settings.yaml", ownSettings)
	require.Contains(t, broker.hangUp(), "TLS on or off needs a restart")
	requirePresents(next.ClientConfig(), old)
	require.True(t, connected.publish("t", "tea"))
}

func TestAStandbyReloadsTooAndABrokerWithoutAFileGoesOn(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	active := s.serve()
	connected := s.logInMQTT(active.active(1).url, "ann")
	require.Contains(t, active.hangUp(), "Nothing to reload")
	require.True(t, connected.publish("t", "tea"))

	s.write("settings.yaml", withUsers("name: ann, password: a"))
	standby := s.serve("--config=settings.yaml")
	standby.awaitLog("Standing by")
	standby.reload(withUsers("name: bob, password: b"))
	require.Zero(t, active.stop(syscall.SIGTERM))
	s.logInMQTT(standby.active(1).url, "bob")
}

// The first release stored a session's user name and no owner, as a broker without users does.
func TestASessionFromBeforeTheUsersGoesToNoOtherUser(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.write("settings.yaml", ownSettings)
	broker := s.serve("--config=settings.yaml")
	address := broker.urls(1)["mqtt"]
	// resume returns the CONNACK's Session Present flag and its code, in MQTT 3.1.1.
	resume := func(clientID, user string) string {
		c := s.speakMQTT(dial(address, nil))
		defer c.conn.Close()
		return c.ask(0x10, shortText("MQTT")+"\x04\xc0\x00\x00"+shortText(clientID)+shortText(user)+shortText(user[:1]))[1:]
	}
	const fresh, resumed, refused = "\x00\x00", "\x01\x00", "\x00\x05"
	for _, clientID := range []string{"reloaded", "restarted"} {
		require.Equal(t, fresh, resume(clientID, "bob"))
		require.Equal(t, resumed, resume(clientID, "alice"), "a name owns nothing yet")
	}
	broker.reload(withUsers("name: alice, password: a", "name: bob, password: b"))
	assert.Equal(t, refused, resume("reloaded", "bob"))
	assert.Equal(t, resumed, resume("reloaded", "alice"))

	require.Zero(t, broker.stop(syscall.SIGTERM))
	address = s.serve("--config=settings.yaml").urls(1)["mqtt"]
	assert.Equal(t, refused, resume("restarted", "bob"))
	assert.Equal(t, resumed, resume("restarted", "alice"))
}
