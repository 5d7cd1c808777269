package statement

import (
	"cmp"
	"database/sql"
	"fmt"
	"reflect"
	"strings"

	"github.com/restante-mq/restante/mappings"
)

// sampleRows is the length of a list in a description.
const sampleRows = 2

// Describe returns a command's statements for a person to read, with blank lines between them.
// Before each is a comment for each placeholder, with its parameter's name and type.
func (r *Renderer) Describe(command mappings.Command) string {
	var statements []string
	for _, t := range r.templates(command) {
		var names []string
		b := builder{numbered: r.syntax.Numbered, fields: reflect.ValueOf(command).Elem(), added: func(p *part, row int) {
			name := p.name
			if p.list && row != noRow {
				name = fmt.Sprintf("%s, element %d", name, row+1)
			}
			names = append(names, name)
		}}
		rows := 0
		if t.list != nil {
			rows = sampleRows
		}
		b.writeRows(&t, 0, rows)
		var text strings.Builder
		for i, name := range names {
			fmt.Fprintf(&text, "-- %s%d: %s (%s)\n", cmp.Or(r.syntax.Numbered, "?"), i+1, name, typeOf(b.args[i]))
		}
		statements = append(statements, text.String()+b.sql.String()+";\n")
	}
	return strings.Join(statements, "\n")
}

func typeOf(argument any) string {
	switch argument.(type) {
	case string, sql.NullString:
		return "text"
	case []byte:
		return "bytes"
	case [][]byte:
		return "array of bytes"
	case []int64:
		return "array of integers"
	default:
		return "integer"
	}
}
