package statement_test

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/database/internal/statement"
	"github.com/restante-mq/restante/mappings"
	"github.com/restante-mq/restante/scripts"
)

const shared = "shared"

func dialects(t *testing.T) (folders []string) {
	t.Helper()
	entries, err := fs.ReadDir(scripts.Files(), ".")
	require.NoError(t, err)
	for _, entry := range entries {
		if entry.Name() != shared {
			folders = append(folders, entry.Name())
		}
	}
	require.Subset(t, folders, []string{"sqlite", "postgres", "mysql", "mssql"})
	return folders
}

// baseOf returns the dialect on which another falls back, if any.
func baseOf(dialect string) string { return map[string]string{"citus": "postgres"}[dialect] }

// read returns a file without its comments.
func read(name string) (text string, found bool) {
	data, err := fs.ReadFile(scripts.Files(), name)
	return strings.TrimSpace(regexp.MustCompile(`(?m)^\s*--.*$| -- \+(no )?rows$`).ReplaceAllString(string(data), "")), err == nil
}

// scriptOf returns the script that a dialect uses for a command.
func scriptOf(dialect string, command mappings.Command) (file, text string) {
	for _, folder := range []string{dialect, cmp.Or(baseOf(dialect), shared), shared} {
		file = path.Join(folder, mappings.NameOf(command)+".sql")
		if text, found := read(file); found {
			return file, text
		}
	}
	return file, ""
}

// withOneRow gives each of a command's lists an element, so that no statement is left out.
func withOneRow(command mappings.Command) mappings.Command {
	for field, value := range reflect.ValueOf(command).Elem().Fields() {
		if field.Type.Kind() == reflect.Slice {
			value.Set(reflect.MakeSlice(field.Type, 1, 1))
		}
	}
	return command
}

// looksLikeAQuery tells from a statement's text whether it gives a result set. It looks for a SELECT or
// an OUTPUT that is outside parentheses, and whose rows go to no table and no variable.
func looksLikeAQuery(sql string) bool {
	sql = regexp.MustCompile(`'[^']*'`).ReplaceAllString(sql, "")
	for inner := regexp.MustCompile(`\([^()]*\)`); inner.MatchString(sql); {
		sql = inner.ReplaceAllString(sql, "")
	}
	sql = regexp.MustCompile(`INTO \S+\s+SELECT|SELECT @\w+ =|OUTPUT \S+ INTO`).ReplaceAllString(sql, "")
	return regexp.MustCompile(`\b(SELECT|OUTPUT|RETURNING)\b`).MatchString(sql)
}

func TestEachCommandCompilesAndDeclaresItsRowsInEachDialect(t *testing.T) {
	for _, dialect := range dialects(t) {
		t.Run(dialect, func(t *testing.T) {
			renderer, err := statement.Compile(scripts.Files(), statement.Syntax{Folder: dialect, Base: baseOf(dialect), Quotes: `""`, MaxRows: 1, MaxArgs: 100}, "post")
			require.NoError(t, err)
			require.NoError(t, renderer.Check())
			for _, command := range mappings.Catalogue() {
				file, text := scriptOf(dialect, command)
				assert.Regexp(t, `^$|;$`, text, "%s does not end its last statement", file)
				statements := renderer.Render(nil, withOneRow(command))
				for _, s := range statements {
					assert.NotRegexp(t, `[{}]|\[\[|\]\]|--`, s.SQL, "%s leaves notation in its SQL", file)
					assert.Len(t, s.Args, strings.Count(s.SQL, "?"), file)
					assert.Equal(t, looksLikeAQuery(s.SQL), s.Query, "%s declares wrongly whether this gives rows:\n%s", file, s.SQL)
				}
				if command.GivesRows() && text != "" {
					assert.True(t, slices.ContainsFunc(statements, func(s statement.Statement) bool { return s.Query }), "%s gives no rows", file)
				}
			}
		})
	}
}

func TestEachFileIsUsed(t *testing.T) {
	used := map[string]bool{path.Join(shared, "macros.txt"): true}
	for _, dialect := range dialects(t) {
		used[path.Join(dialect, "macros.txt")] = true
		for _, command := range mappings.Catalogue() {
			file, _ := scriptOf(dialect, command)
			used[file] = true
		}
	}
	// The folder itself also has the files whose names keep them from being embedded.
	files, err := fs.Glob(os.DirFS("../../../scripts"), "*/*")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		assert.True(t, used[file], "%s is no command's script, or every dialect has its own", file)
	}
}

func TestNoDialectRepeatsASharedScript(t *testing.T) {
	for _, command := range mappings.Catalogue() {
		_, common := scriptOf(shared, command)
		for _, dialect := range dialects(t) {
			if file, text := scriptOf(dialect, command); path.Dir(file) != shared {
				assert.False(t, text == common && common != "", "%s repeats the shared script", file)
			}
		}
	}
}

type macro struct{ folder, name string }

func readMacros(t *testing.T, folder string) map[macro]string {
	t.Helper()
	text, found := read(path.Join(folder, "macros.txt"))
	require.True(t, found, folder)
	macros := map[macro]string{}
	for line := range strings.Lines(text) {
		name, definition, defines := strings.Cut(line, "=")
		name = strings.TrimSpace(name)
		if name != "" {
			assert.True(t, defines, "%s: %s defines nothing", folder, name)
			assert.NotContains(t, macros, macro{folder, name}, "it is defined twice")
			macros[macro{folder, name}] = definition
		}
	}
	return macros
}

func TestEachMacroIsUsed(t *testing.T) {
	macros, used := readMacros(t, shared), map[macro]bool{}
	uses := regexp.MustCompile(`\{(\w+)`)
	for _, dialect := range dialects(t) {
		maps.Copy(macros, readMacros(t, dialect))
	}
	for _, dialect := range dialects(t) {
		followed := map[string]bool{}
		var follow func(text string)
		follow = func(text string) {
			for _, use := range uses.FindAllStringSubmatch(text, -1) {
				p := macro{dialect, use[1]}
				for _, next := range []string{baseOf(dialect), shared} {
					if _, found := macros[p]; !found {
						p.folder = next
					}
				}
				if !followed[p.name] {
					followed[p.name], used[p] = true, true
					follow(macros[p])
				}
			}
		}
		for _, command := range mappings.Catalogue() {
			_, text := scriptOf(dialect, command)
			follow(text)
		}
	}
	for p := range macros {
		assert.True(t, used[p], "no script uses the macro %s of %s", p.name, p.folder)
	}
}

// A reader must be able to hold them in mind. Text for one dialect goes in the script, or in a file of that dialect's own.
func TestThereAreFewMacros(t *testing.T) {
	names := map[string]bool{}
	for _, folder := range append(dialects(t), shared) {
		for m := range readMacros(t, folder) {
			names[m.name] = true
		}
	}
	assert.LessOrEqual(t, len(names), 25)
}

func TestEachParameterIsUsedBySomeDialect(t *testing.T) {
	for _, command := range mappings.Catalogue() {
		var texts string
		for _, dialect := range dialects(t) {
			_, text := scriptOf(dialect, command)
			texts += text + "\n"
		}
		for _, folder := range append(dialects(t), shared) {
			for p, definition := range readMacros(t, folder) {
				if strings.Contains(texts, "{"+p.name) {
					texts += definition
				}
			}
		}
		for field := range reflect.TypeOf(command).Elem().Fields() {
			if name := field.Tag.Get("db"); name != "" {
				assert.True(t, regexp.MustCompile(":"+name+`\b`).MatchString(texts), "no script of %s uses :%s", mappings.NameOf(command), name)
			}
		}
	}
}
