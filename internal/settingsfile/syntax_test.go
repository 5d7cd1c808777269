package settingsfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/internal/settingsfile"
)

func TestASyntaxErrorNamesTheLineOfTheMistake(t *testing.T) {
	const users, invalid = "serve:\n  users:\n    - {name: a, password: \"${A}\"}\n", "not valid YAML or JSON: "
	for _, c := range []struct {
		text string
		line int
		want string
	}{
		{users + "    - {name: b, password: ${B}}\n  tls:\n", 4, "${NAME} must be in quotes"},
		{users + "    - {name: b,\n       password: hunter2${B}}", 5, "${NAME} must be in quotes"},
		{"serve: {users: [{password: ${B}}]}\ndata:\n", 1, "${NAME} must be in quotes"},
		{users + "    - {name: b, password: *hunter2}\n  tls:\n", 4, "names no anchor"},
		{users + "    - {name: b, password: \"${B}\"\n  tls:\n", 4, invalid + "did not find expected ',' or '}'"},
		{users + "    - name: b\n   password: hunter2\n  tls:\n", 5, invalid},
		{users + "\ttls:\ndata:\n", 4, "indented with a tab"},
		{"data:\n\tconnectionSettings:\n\t\t- name: a\n", 2, "indented with a tab"},
		{"{\n\t// hunter2\n\t\"data\": {}\n}\n", 2, "a comment"},
		{"data:\n  a:\u00a0b\n  c: d\n", 3, "no-break space"},
		{"/* hunter2 */\n{}\n", 1, "a comment"},
		{"{\n \"data\": {}, // hunter2\n \"serve\": {}\n}\n", 2, "a comment"},
		{users + "    - password: 'hunter2\n  tls:\n", 4, invalid},
		{users + "    - password: hunter2\xe9\n  tls:\n", 4, invalid},
		{"data: 'hunter2\nserve:\nmessaging:\n", 1, invalid},
		{"{\n \"data\": {},\n \"serve\": {}\n \"messaging\": {}\n}\n", 3, invalid},
	} {
		for _, ending := range []string{"\n", "\r\n", "\r"} {
			_, err := settingsfile.Sections([]byte(strings.ReplaceAll(c.text, "\n", ending)))
			var fault *settingsfile.LineError
			require.ErrorAs(t, err, &fault, c.text)
			require.Equal(t, c.line, fault.Line, c.text)
			require.Contains(t, fault.Problem, c.want, c.text)
			require.NotRegexp(t, `hunter2|line \d`, fault.Problem)
		}
	}
}
