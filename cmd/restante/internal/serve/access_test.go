package serve

import (
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"

	"github.com/restante-mq/restante/factory"
)

func hashOf(t *testing.T, password string) string {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return string(hash)
}

func TestOnlyAUsersOwnPasswordAdmitsThem(t *testing.T) {
	t.Setenv("TEST_PASSWORD", "a: $b")
	hash := hashOf(t, "secret")
	access, err := ParseAccess("settings.yaml", []byte(`
SERVE:
  Users:
    - {Name: plain, PASSWORD: "${TEST_PASSWORD}"}
    - {name: digits, password: 0123}
    - {name: hashed, passwordhash: `+hash+`}`))
	require.NoError(t, err)
	passwords := map[string]string{"plain": "a: $b", "digits": "0123", "hashed": "secret"}
	for _, name := range []string{"plain", "digits", "hashed", "Plain", "stranger", ""} {
		for _, given := range []string{"a: $b", "a: $", "0123", "secret", "Secret", "", hash} {
			want, known := passwords[name]
			require.Equal(t, known && given == want, access.logIn(t.Context(), name, []byte(given)) == nil, "%q with %q", name, given)
		}
	}
}

func TestAUsersListsDecideAlikeForEachProtocol(t *testing.T) {
	t.Setenv("TEST_SITE", "plant")
	access, err := ParseAccess("settings.yaml", []byte(`
serve:
  users:
    - {name: free, password: x}
    - {name: mute, password: x, send: []}
    - name: deaf
      password: x
      receive:
      # - orders
    - {name: sensor, password: x, Send: ["${TEST_SITE}.*.heat"], RECEIVE: [plant.>, orders]}`))
	require.NoError(t, err)
	for _, c := range []struct {
		user, dotted, filter string
		send, receive        bool
	}{
		{"free", "a.b", "a/b", true, true},
		{"mute", "a.b", "a/b", false, true},
		{"deaf", "orders", "orders", true, false},
		{"stranger", "a.b", "a/b", false, false},
		{"sensor", "plant.1.heat", "plant/1/heat", true, true},
		{"sensor", "plant.>", "plant/#", false, true},
		{"sensor", "plant.>", "$share/group/plant/#", false, true},
		{"sensor", "orders.>", "$SHARE/plant/orders/#", false, false},
		{"sensor", "*.1.heat", "+/1/heat", false, false},
		{"sensor", "Orders", "Orders", false, false},
	} {
		require.Equal(t, c.send, access.maySend(c.user, c.dotted), c)
		require.Equal(t, c.send, access.mayPublish(c.user, c.filter), c)
		require.Equal(t, c.receive, access.mayReceive(c.user, c.dotted), c)
		require.Equal(t, c.receive, access.maySubscribe(c.user, c.filter), c)
	}
	require.True(t, Access{}.maySubscribe("anyone", "#"))
}

func TestABlankSectionMeansNoUsersAndNoTLS(t *testing.T) {
	for _, text := range []string{"", "serve:", "serve: {users: [], tls: }"} {
		access, err := ParseAccess("settings.yaml", []byte(text))
		require.NoError(t, err)
		require.Zero(t, access)
	}
}

func TestFaultsNameTheirLineButNoSecret(t *testing.T) {
	hash := hashOf(t, "secret")
	for section, want := range map[string]string{
		"user: []":                                                          `line 2: unknown key "user" in serve; the keys are: users, deny, tls`,
		"users: hunter2":                                                    "line 2: serve.users must be a list",
		"users: [a:hunter2]":                                                "line 2: a user must be a mapping",
		"users: [{name: a, pasword: hunter2}]":                              `line 2: unknown key "pasword" in a user`,
		"users: [{name: a, password: x,hunter2}]":                           "line 2: unknown key at column",
		"users: [{name: a, password: *hunter2}]":                            "put it in quotes",
		"users: [{name: a, password: [hunter2]}]":                           "line 2: password must be text",
		"users: [{password: hunter2}]":                                      "line 2: the user's name is missing",
		"users: [{name: a, password: ''}]":                                  "line 2: a user needs exactly one",
		"users: [{name: a, passwordHash: hunter2}]":                         "line 2: passwordHash is not a bcrypt hash",
		"users: [{name: a, password: 'hunter2${TEST_UNSET}'}]":              "TEST_UNSET is not set",
		"users: [{name: a, password: " + hash + "}]":                        "give it as passwordHash",
		"users: [{name: a, password: hunter2, passwordHash: " + hash + "}]": "exactly one",
		"users: [{name: a, password: x},\n   {name: a, password: hunter2}]": `line 3: serve.users already has a user named "a"`,
		"users: [{name: a, password: x, role: admin}]":                      "line 2: role must be operator or viewer",
		"users: [{name: a, password: x, send: orders}]":                     "line 2: send must be a list of patterns",
		"users: [{name: a, password: x, send: [a.>.b]}]":                    "has > before its last segment",
		"users: [{name: a, password: x, send: ['a, b']}]":                   "holds a comma",
		"users: [{name: a, password: x, receive: [a/+/#]}]":                 `write "a.*.>"`,
		"users: [{name: a, password: x, receive: [a.#]}]":                   `write "a.>"`,
		"users: [{name: a, password: x, receive: [/queue/a.b]}]":            `write "a.b"`,
		"users:\n  - name: a\n    password: x\n    send:\n    - >":          `line 6: send has an empty pattern; a lone > needs quotes`,
		"deny: [a/#]":               `line 2: serve.deny: patterns have dots`,
		"tls: {}":                   "line 2: serve.tls.certificate must be the path",
		"tls: {certificate: c.pem}": "line 2: serve.tls.key must be the path",
		"tls: {certificate: c.pem, key: '-----BEGIN PRIVATE KEY----- hunter2'}": "serve.tls.key must be the path",
		"tls: {certificate: c.pem, key: k.pem}":                                 "c.pem",
	} {
		_, err := ParseAccess("settings.yaml", []byte("serve:\n  "+section))
		require.ErrorIs(t, err, factory.ErrSettings, section)
		require.ErrorContains(t, err, "settings.yaml")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
		require.NotContains(t, err.Error(), hash)
	}
}
