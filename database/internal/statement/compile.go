// Package statement turns the commands of package mappings into the statements of
// one dialect. Package scripts describes the notation.
package statement

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"strings"
	"sync"

	"github.com/restante-mq/restante/mappings"
)

// Syntax is how a dialect writes statements.
type Syntax struct {
	// Folder holds its scripts.
	Folder string
	// Base, unless empty, is the folder to look in next, before the shared one.
	Base string
	// Macros replace those of the files, where the text depends on the server.
	Macros map[string]string
	// Numbered precedes a placeholder's number. If it is empty, placeholders are "?".
	Numbered string
	// Quotes are the two characters around an identifier.
	Quotes string
	// MaxRows and MaxArgs bound a statement that repeats a text in brackets.
	MaxRows, MaxArgs int
	// Padded fills a list with rows of NULL up to a power of two, for an engine
	// that caches a plan for each text.
	Padded bool
	// Bind, unless nil, puts a rendered statement in the form that the engine is sent.
	Bind func(Statement) Statement
}

// folders returns the folders with its scripts, each overriding the next.
func (s Syntax) folders() []string {
	if s.Base == "" {
		return []string{s.Folder, "shared"}
	}
	return []string{s.Folder, s.Base, "shared"}
}

// Renderer holds a dialect's scripts.
type Renderer struct {
	syntax Syntax
	// schema is quoted, or empty.
	schema string
	table  *regexp.Regexp
	// scripts compiles each at its first use, since most programs use few of them.
	scripts map[reflect.Type]func() ([]template, error)
}

// Compile reads the macros for the scripts of the catalogue. Tables are qualified with schema unless that is empty.
func Compile(files fs.FS, syntax Syntax, schema string) (*Renderer, error) {
	if !regexp.MustCompile(`^([A-Za-z_][\w-]*)?$`).MatchString(schema) || len(schema) > 63 {
		return nil, fmt.Errorf("schema name %q is not a letter or _ followed by up to 62 letters, digits, _ or -", schema)
	}
	return CompileFound(files, syntax, schema)
}

// CompileFound is [Compile] for the schema in which the engine has found the tables, whose name may be any text.
func CompileFound(files fs.FS, syntax Syntax, schema string) (*Renderer, error) {
	r := &Renderer{
		syntax: syntax, table: regexp.MustCompile(`\s(restante_[a-z]+|"?Messaging_Message)\b`),
		scripts: map[reflect.Type]func() ([]template, error){},
	}
	if schema != "" {
		opening, closing := syntax.Quotes[:1], syntax.Quotes[1:]
		r.schema = opening + strings.ReplaceAll(schema, closing, closing+closing) + closing
	}
	parser, err := newParser(files, syntax)
	if err != nil {
		return nil, err
	}
	for _, command := range mappings.Catalogue() {
		r.scripts[reflect.TypeOf(command)] = sync.OnceValues(func() ([]template, error) { return r.compile(files, parser, command) })
	}
	return r, nil
}

// compile reads a command's script, and checks its macros and parameters.
func (r *Renderer) compile(files fs.FS, parser parser, command mappings.Command) (templates []template, _ error) {
	script, err := readScript(files, r.syntax.folders(), mappings.NameOf(command))
	if err == nil {
		templates, err = parser.parse(script, command)
	}
	if err != nil {
		return nil, fmt.Errorf("%s script %s: %w", r.syntax.Folder, mappings.NameOf(command), err)
	}
	for i := range templates {
		r.applySchema(&templates[i])
		r.cacheText(&templates[i], command)
	}
	return templates, nil
}

// Check compiles every script.
func (r *Renderer) Check() (err error) {
	for _, compile := range r.scripts {
		_, failure := compile()
		err = errors.Join(err, failure)
	}
	return err
}

// templates gives, for a script that does not compile, a statement that the engine refuses with the reason.
func (r *Renderer) templates(command mappings.Command) []template {
	compile := r.scripts[reflect.TypeOf(command)]
	if compile == nil {
		return nil
	}
	templates, err := compile()
	if err != nil {
		return []template{{sql: err.Error()}}
	}
	return templates
}

// Qualify puts the schema before each table's name that follows white space. A table is named
// restante_ and one word, or is Zongsoft's. Indexes and constraints have more words, and are left alone.
func (r *Renderer) Qualify(sql string) string {
	if r.schema == "" {
		return sql
	}
	return r.table.ReplaceAllStringFunc(sql, func(table string) string { return table[:1] + r.schema + "." + table[1:] })
}

// Migration qualifies a migration's tables, and fills in {schema}, which must be inside a string.
func (r *Renderer) Migration(sql string) string {
	return strings.ReplaceAll(r.Qualify(sql), "{schema}", strings.ReplaceAll(r.schema, "'", "''"))
}

// applySchema qualifies the tables and fills in {schema}, which is inside a string wherever the name could hold an apostrophe.
func (r *Renderer) applySchema(t *template) {
	inString := strings.ReplaceAll(r.schema, "'", "''")
	for _, parts := range [][]part{t.before, t.repeated, t.after} {
		for i := range parts {
			parts[i].text = strings.ReplaceAll(r.Qualify(parts[i].text), schemaMark, inString)
		}
	}
}

func readScript(files fs.FS, folders []string, name string) (string, error) {
	text, err := fs.ReadFile(files, folders[0]+"/"+name+".sql")
	if errors.Is(err, fs.ErrNotExist) && len(folders) > 1 {
		return readScript(files, folders[1:], name)
	}
	return string(text), err
}
