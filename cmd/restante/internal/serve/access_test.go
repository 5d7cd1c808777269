package serve

import (
	"context"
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
	access, err := ParseAccess("settings.yaml", []byte(`
SERVE:
  Users:
    - {Name: plain, PASSWORD: "${TEST_PASSWORD}"}
    - {name: digits, password: 0123}
    - {name: hashed, passwordhash: `+hashOf(t, "secret")+`}`))
	require.NoError(t, err)
	passwords := map[string]string{"plain": "a: $b", "digits": "0123", "hashed": "secret"}
	for _, name := range []string{"plain", "digits", "hashed", "Plain", "stranger", ""} {
		for _, given := range []string{"a: $b", "a: $", "0123", "secret", "Secret", "", string(access.users.decoy)} {
			want, known := passwords[name]
			require.Equal(t, known && given == want, access.admits(t.Context(), name, []byte(given)), "%q with %q", name, given)
		}
	}
}

func TestALoginThatWaitsForACoreEndsWithTheBroker(t *testing.T) {
	access := Access{users: newUsers(map[string]password{"a": {bcrypt: []byte(hashOf(t, "secret"))}})}
	for range cap(access.users.hashing) {
		access.users.hashing <- struct{}{}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.False(t, access.admits(ctx, "a", []byte("secret")))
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
		"user: []":                                                          `line 2: unknown key "user" in serve; the keys are: users, tls`,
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
