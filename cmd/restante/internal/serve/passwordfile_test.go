package serve

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/factory"
	"github.com/restante-mq/restante/integration/testserver"
)

// accessWith reads a serve section beside a password file named passwd.
func accessWith(t *testing.T, section, passwords string) (Access, error) {
	folder := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(folder, "passwd"), []byte(passwords), 0o600))
	return ParseAccess(filepath.Join(folder, "settings.yaml"), []byte("serve: {"+section+"}"))
}

func TestMosquittosHashesAdmitTheirUsers(t *testing.T) {
	program, err := testserver.Find("mosquitto_passwd", "mosquitto")
	testserver.Need(t, err)
	path := filepath.Join(t.TempDir(), "passwd")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	passwords := map[string]string{"new": "tea", "old": "thé: $1", "two words": strings.Repeat("long", 50)}
	for name, options := range map[string]string{"new": "-H sha512-pbkdf2", "old": "-H sha512", "two words": "-H sha512-pbkdf2 -I 2000"} {
		output, err := exec.CommandContext(t.Context(), program, append(strings.Fields(options), "-b", path, name, passwords[name])...).CombinedOutput()
		require.NoError(t, err, string(output))
	}
	made, err := os.ReadFile(path)
	require.NoError(t, err)
	var entries []string
	for line := range strings.Lines(string(made)) {
		name, hash, _ := strings.Cut(strings.TrimSpace(line), ":")
		entries = append(entries, "{name: "+name+", passwordHash: "+hash+"}")
	}

	for _, c := range []struct{ section, file string }{
		{"users: [" + strings.Join(entries, ",") + "]", ""},
		{"passwordFile: passwd", string(made)},
		{"passwordfile: passwd", "\ufeff# sensors\r\n\r\n" + strings.ReplaceAll(string(made), "\n", " \r\n")},
	} {
		access, err := accessWith(t, c.section, c.file)
		require.NoError(t, err)
		for name, password := range passwords {
			for _, wrong := range []string{"", password + "x", strings.ToUpper(password)} {
				require.ErrorIs(t, access.logIn(t.Context(), name, []byte(wrong)), errBadLogin)
			}
			require.ErrorIs(t, access.logIn(t.Context(), "stranger", []byte(password)), errBadLogin)
			require.NoError(t, access.logIn(t.Context(), name, []byte(password)), name)
		}
	}
}

func TestAnEntryGivesAPasswordFilesUserItsRights(t *testing.T) {
	hash := hashOf(t, "tea")
	access, err := accessWith(t, "passwordFile: passwd, users: [{name: a, send: [x], role: viewer}, {name: c, password: milk}]", "a:"+hash+"\nb:"+hash)
	require.NoError(t, err)
	require.NoError(t, access.logInToDashboard(t.Context(), "a", "tea"))
	require.ErrorContains(t, access.logInToDashboard(t.Context(), "b", "tea"), "no role")
	require.NoError(t, access.logIn(t.Context(), "c", []byte("milk")))
	require.False(t, access.maySend("a", "y"))
	require.True(t, access.maySend("b", "y"))
}

func TestAnEmptyPasswordFileAdmitsNobody(t *testing.T) {
	access, err := accessWith(t, "passwordFile: passwd", "")
	require.NoError(t, err)
	require.ErrorIs(t, access.logIn(t.Context(), "", nil), errBadLogin)
}

func TestAPasswordFilesFaultsNameTheirLineButNoSecret(t *testing.T) {
	const section = "passwordFile: passwd"
	line := "a:" + hashOf(t, "tea") + "\n"
	for _, c := range []struct{ section, file, want string }{
		{"passwordFile: ", "", "must be the path"},
		{"passwordFile: absent", "", "absent"},
		{section, "\nhunter2", "passwd, line 2: a line must be NAME:HASH"},
		{section, "a:hunter2", "not hashed"},
		{section, line + line, `line 2: there is already a user named "a"`},
		{section, "a:$6$hunter2$" + strings.Repeat("x", 86), "/etc/shadow"},
		{section, "a:$7$101$hunter22$AAAA", "cut short"},
		{section, "a:$7$9999999999$hunter22$AAAA", "iterations"},
		{section, "a:$argon2id$v=19$hunter2", "Argon2"},
		{section + ", users: [{name: a, password: hunter2}]", line, "has a password in serve.passwordFile too"},
		{section + ", users: [{name: typo, send: []}]", line, "is not in serve.passwordFile"},
	} {
		_, err := accessWith(t, c.section, c.file)
		require.ErrorIs(t, err, factory.ErrSettings, c.want)
		require.ErrorContains(t, err, c.want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
