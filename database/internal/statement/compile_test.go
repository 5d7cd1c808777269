package statement_test

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
)

// texts maps a file's name to its text.
type texts map[string]string

// files adds an empty script for each other command, and empty lists of macros.
func (given texts) files() fstest.MapFS {
	files := fstest.MapFS{"shared/macros.txt": {}, "own/macros.txt": {}}
	for _, command := range mappings.Catalogue() {
		files["shared/"+mappings.NameOf(command)+".sql"] = &fstest.MapFile{}
	}
	for name, text := range given {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func plain() statement.Syntax {
	return statement.Syntax{Folder: "own", Quotes: "[]", MaxRows: 100, MaxArgs: 1000}
}

func compile(t *testing.T, given texts, syntax statement.Syntax, schema string) *statement.Renderer {
	t.Helper()
	renderer, err := statement.Compile(given.files(), syntax, schema)
	require.NoError(t, err)
	return renderer
}

func sqlOf(statements []statement.Statement) (sql []string) {
	for _, s := range statements {
		sql = append(sql, s.SQL)
	}
	return sql
}

func TestADialectsScriptReplacesTheSharedOne(t *testing.T) {
	renderer := compile(t, texts{
		"shared/Begin.sql": "BEGIN;", "own/Begin.sql": "START;", "shared/Commit.sql": "COMMIT;", "other/Commit.sql": "END;",
		"shared/Tune.sql": "TUNE;", "own/Tune.sql": "-- Nothing to do.",
	}, plain(), "")
	var statements []statement.Statement
	for _, command := range []mappings.Command{&mappings.Begin{}, &mappings.Tune{}, &mappings.Commit{}} {
		statements = renderer.Render(statements, command)
	}
	assert.Equal(t, []string{"START", "COMMIT"}, sqlOf(statements))
}

func TestAScriptSplitsAtLinesThatEndInASemicolon(t *testing.T) {
	const script = "-- Not :this; nor {this};\n\nONE ';'\n  -- inner\n  GOES ON;\nTWO;\n"
	for _, text := range []string{script, strings.ReplaceAll(script, "\n", "\r\n")} {
		renderer := compile(t, texts{"own/Begin.sql": text}, plain(), "")
		assert.Equal(t, []string{"ONE ';'\nGOES ON", "TWO"}, sqlOf(renderer.Render(nil, &mappings.Begin{})))
	}
}

func TestMacrosNestTakeAnArgumentAndYieldToTheDialects(t *testing.T) {
	renderer := compile(t, texts{
		"shared/macros.txt": "-- twice = a comment\ntwice = {wrap %} = {wrap %}\nwrap = (%)\nlock = FOR UPDATE",
		"own/macros.txt":    "wrap = <%>\nlock =",
		"shared/Notify.sql": "{twice :payload}{lock};",
	}, plain(), "")
	statements := renderer.Render(nil, &mappings.Notify{Payload: "p"})
	require.Equal(t, []string{"<?> = <?>"}, sqlOf(statements))
	assert.Equal(t, []any{"p", "p"}, statements[0].Args)
}

func TestASchemaQualifiesOurTablesAndNothingElse(t *testing.T) {
	given := texts{"own/Begin.sql": "{schema} restante_queues\nrestante_records restante_records_id 'restante_schema' restante_other_index;"}
	render := func(schema string) string {
		return compile(t, given, plain(), schema).Render(nil, &mappings.Begin{})[0].SQL
	}
	assert.Equal(t, "[A-b] [A-b].restante_queues\n[A-b].restante_records restante_records_id 'restante_schema' restante_other_index", render("A-b"))
	assert.Equal(t, " restante_queues\nrestante_records restante_records_id 'restante_schema' restante_other_index", render(""))
}

func TestATableThatAMigrationAddsIsQualifiedToo(t *testing.T) {
	assert.Equal(t, "CREATE INDEX restante_notes_age ON [s].restante_notes (age)",
		compile(t, nil, plain(), "s").Qualify("CREATE INDEX restante_notes_age ON restante_notes (age)"))
}

func TestAnIndentedLineContinuesAStatement(t *testing.T) {
	renderer := compile(t, texts{"own/Begin.sql": "DO $$ BEGIN\n  ONE;\n  END $$;\nTWO;"}, plain(), "")
	assert.Equal(t, []string{"DO $$ BEGIN\nONE;\nEND $$", "TWO"}, sqlOf(renderer.Render(nil, &mappings.Begin{})))
}

func TestADialectKeepsOnlyItsOwnText(t *testing.T) {
	given := texts{"other/macros.txt": "", "shared/Notify.sql": "A {other B :missing} {own C {schema}} {other D}E;"}
	assert.Equal(t, []string{"A C [s] E"}, sqlOf(compile(t, given, plain(), "s").Render(nil, &mappings.Notify{})))
}

func TestASchemasNameNeedsNoEscaping(t *testing.T) {
	compile(t, nil, plain(), "_"+strings.Repeat("x", 62))
	for _, name := range []string{"1st", "-a", "a b", "a]", `a"`, "a`", "a'", "a.b", "$1", "a\n", "é", strings.Repeat("x", 64)} {
		_, err := statement.Compile(texts{}.files(), plain(), name)
		assert.ErrorContains(t, err, "schema name", name)
	}
}

func TestTheNameOfAFoundSchemaStaysText(t *testing.T) {
	given := texts{"own/Notify.sql": "'{schema}' restante_queues :payload;"}
	renderer, err := statement.CompileFound(given.files(), plain(), "a]'$1 :b [[{c};\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"'[a]]''$1 :b [[{c};\n]' [a]]'$1 :b [[{c};\n].restante_queues ?"}, sqlOf(renderer.Render(nil, &mappings.Notify{})))
}

func TestAFaultyScriptIsNamedWithItsFault(t *testing.T) {
	for script, fault := range map[string]string{
		":missing;":                            "no parameter :missing",
		"[[:messages.missing]];":               "no column missing",
		"[[:messages]];":                       "must name a column",
		":count.id;":                           "must name a column",
		"[[:count]];":                          "name no list",
		"[[:messages.id, :deliveries.queue]];": "two lists",
		"[[:messages.id;":                      "one pair",
		"[[:messages.id]] [[:messages.id]];":   "one pair",
		"{missing};":                           "{missing} is unknown",
		"{outer};":                             "{inner} is unknown",
		"{outer;":                              "not closed",
		"A; -- +typo":                          "does not end",
		"{loop};":                              "endless",
	} {
		given := texts{"own/InsertMessages.sql": script, "own/macros.txt": "outer = {inner}\nloop = x {loop}"}
		renderer := compile(t, given, plain(), "")
		err := renderer.Check()
		assert.Equal(t, []string{err.Error()}, sqlOf(renderer.Render(nil, &mappings.InsertMessages{})), "it must not pass for an empty script")
		assert.ErrorContains(t, err, "own script InsertMessages", script)
		assert.ErrorContains(t, err, fault, script)
	}
}

func TestAMissingFileIsAnError(t *testing.T) {
	for _, name := range []string{"shared/Commit.sql", "shared/macros.txt", "own/macros.txt"} {
		files := texts{}.files()
		delete(files, name)
		renderer, err := statement.Compile(files, plain(), "")
		if err == nil {
			err = renderer.Check()
		}
		assert.ErrorIs(t, err, fs.ErrNotExist)
		assert.ErrorContains(t, err, name)
	}
}

func TestAStatementGivesRowsAsDeclaredWhateverItsText(t *testing.T) {
	const script = "SELECT 1;\nUPDATE t; -- +rows\nSELECT 2; -- +no rows\nUPDATE u;"
	for command, want := range map[mappings.Command][]bool{
		&mappings.ReadClock{}: {true, true, false, true}, &mappings.Notify{}: {false, true, false, false},
	} {
		var got []bool
		for _, s := range render(t, plain(), script, command) {
			got = append(got, s.Query)
			assert.Same(t, command, s.Command)
		}
		assert.Equal(t, want, got)
	}
}
