package statement

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/jmoiron/sqlx/reflectx"

	"github.com/restante-mq/restante/mappings"
)

// template is one statement of a script: the text in [[brackets]], if any, between two fixed texts.
type template struct {
	before, repeated, after []part
	// list is the index of the command's field that the brackets run through, or nil if there are none.
	list      []int
	givesRows bool
	// separator goes between the repeats.
	separator byte
	// fixedArgs and rowArgs count the placeholders outside and inside the brackets.
	fixedArgs, rowArgs int
	// fixedBytes and rowBytes estimate the lengths of those texts once they are rendered.
	fixedBytes, rowBytes int
	// Without brackets the text never changes. It is cached in sql, with the parameter of each placeholder.
	sql        string
	parameters []*part
}

// part is a text, and then a parameter unless its name is empty.
type part struct {
	text string
	name string
	// field is the index of the command's field. It is nil for :host_clock.
	field []int
	list  bool
	// column is the index of a field of the list's rows, or nil if the list holds plain values.
	column []int
}

type parser struct {
	macros    macros
	mapper    *reflectx.Mapper
	parameter *regexp.Regexp
}

func newParser(files fs.FS, syntax Syntax) (parser, error) {
	macros, err := readMacros(files, syntax)
	return parser{macros: macros, mapper: reflectx.NewMapper("db"), parameter: regexp.MustCompile(`:([a-z_]+)(?:\.([a-z_]+))?`)}, err
}

// codeLines returns the lines that are neither blank nor comments.
func codeLines(text string) []string {
	return slices.DeleteFunc(strings.Split(text, "\n"), func(line string) bool {
		line = strings.TrimSpace(line)
		return line == "" || strings.HasPrefix(line, "--")
	})
}

// parse splits a script into its statements.
func (p parser) parse(script string, command mappings.Command) (templates []template, err error) {
	endings := map[string]bool{";": command.GivesRows(), "; -- +rows": true, "; -- +no rows": false}
	lines, start := codeLines(script), 0
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
		semicolon := strings.LastIndexByte(lines[i], ';')
		givesRows, ends := endings[lines[i][max(semicolon, 0):]]
		if !ends || i+1 < len(lines) && strings.HasPrefix(lines[i+1], " ") {
			continue
		}
		lines[i] = lines[i][:semicolon]
		t, err := p.parseStatement(strings.Join(lines[start:i+1], "\n"), reflect.TypeOf(command).Elem())
		if err != nil {
			return nil, err
		}
		t.givesRows = givesRows
		templates, start = append(templates, t), i+1
	}
	if start < len(lines) {
		return nil, errors.New("the last statement does not end")
	}
	return templates, nil
}

func (p parser) parseStatement(text string, command reflect.Type) (t template, err error) {
	text, err = p.macros.expand(text)
	if err != nil {
		return t, err
	}
	before, rest, repeats := strings.Cut(text, "[[")
	repeated, after, closed := strings.Cut(rest, "]]")
	if repeats != closed || strings.Contains(rest, "[[") {
		return t, errors.New("a statement may have one pair of double brackets")
	}
	t.separator = ','
	if strings.HasPrefix(repeated, "OR ") {
		t.separator = ' '
	}
	var errs [3]error
	t.before, errs[0] = p.parseParts(before, command)
	t.repeated, errs[1] = p.parseParts(repeated, command)
	t.after, errs[2] = p.parseParts(after, command)
	t.fixedArgs, t.rowArgs = len(t.before)+len(t.after)-2, len(t.repeated)-1
	t.fixedBytes, t.rowBytes = len(before)+len(after), 2*t.rowArgs
	for _, part := range t.repeated {
		t.rowBytes += len(part.text)
		if part.list && t.list != nil && !slices.Equal(t.list, part.field) {
			return t, errors.New("brackets name two lists")
		} else if part.list {
			t.list = part.field
		}
	}
	if err := errors.Join(errs[:]...); err != nil {
		return t, err
	}
	if repeats && t.list == nil {
		return t, errors.New("brackets name no list")
	}
	return t, nil
}

func (p parser) parseParts(text string, command reflect.Type) ([]part, error) {
	var parts []part
	start := 0
	for _, at := range p.parameter.FindAllStringIndex(text, -1) {
		next := part{text: text[start:at[0]], name: text[at[0]+1 : at[1]]}
		if err := p.resolve(&next, command); err != nil {
			return nil, err
		}
		parts, start = append(parts, next), at[1]
	}
	return append(parts, part{text: text[start:]}), nil
}

// resolve finds the field that a parameter names.
func (p parser) resolve(part *part, command reflect.Type) error {
	if part.name == "host_clock" {
		return nil
	}
	name, column, hasColumn := strings.Cut(part.name, ".")
	field := p.mapper.TypeMap(command).GetByPath(name)
	if field == nil {
		return fmt.Errorf("the command has no parameter :%s", name)
	}
	kind := field.Field.Type
	part.field = field.Index
	part.list = kind.Kind() == reflect.Slice && kind.Elem().Kind() != reflect.Uint8
	if hasRows := part.list && kind.Elem().Kind() == reflect.Struct; hasRows != hasColumn {
		return fmt.Errorf(":%s must name a column if, and only if, it is a list of rows", part.name)
	}
	if hasColumn {
		field = p.mapper.TypeMap(kind.Elem()).GetByPath(column)
		if field == nil {
			return fmt.Errorf("the rows of :%s have no column %s", name, column)
		}
		part.column = field.Index
	}
	return nil
}
