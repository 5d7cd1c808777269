package statement

import (
	"database/sql"
	"math/bits"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/restante-mq/restante/mappings"
)

// Statement is ready to send.
type Statement struct {
	SQL string
	// Args are int64, string and []byte values, or arrays of them. Only padding is NULL.
	Args []any
	// Size is about how many bytes it takes.
	Size int
	// Query is true if it gives a result set, which is for the command to scan.
	Query   bool
	Command mappings.Command
}

// Render appends the statements of a command. A statement that repeats over an
// empty list is left out.
func (r *Renderer) Render(statements []Statement, command mappings.Command) []Statement {
	value := reflect.ValueOf(command)
	templates := r.templates(command)
	for i := range templates {
		t := &templates[i]
		if t.list == nil {
			statements = append(statements, r.renderCached(t, command, value.Elem()))
			continue
		}
		step := min(r.syntax.MaxRows, (r.syntax.MaxArgs-t.fixedArgs)/t.rowArgs)
		for from, rows := 0, value.Elem().FieldByIndex(t.list).Len(); from < rows; from += step {
			n := rows - from
			if r.syntax.Padded {
				n = 1 << bits.Len(uint(n-1))
			}
			statements = append(statements, r.renderRows(t, command, value.Elem(), from, from+min(n, step)))
		}
	}
	return statements
}

// cacheText renders the text of a template that has no brackets.
func (r *Renderer) cacheText(t *template, command mappings.Command) {
	if t.list == nil {
		b := builder{numbered: r.syntax.Numbered, fields: reflect.ValueOf(command).Elem(), added: func(p *part, _ int) {
			t.parameters = append(t.parameters, p)
		}}
		b.write(t.before, noRow)
		t.sql = b.sql.String()
	}
}

func (r *Renderer) renderCached(t *template, command mappings.Command, fields reflect.Value) Statement {
	b := builder{fields: fields, args: make([]any, 0, len(t.parameters))}
	for _, p := range t.parameters {
		b.add(p, noRow)
	}
	return r.finish(Statement{SQL: t.sql, Args: b.args, Size: len(t.sql) + b.size, Query: t.givesRows, Command: command})
}

// renderRows renders a template for the elements of its list from one index up to another.
func (r *Renderer) renderRows(t *template, command mappings.Command, fields reflect.Value, from, to int) Statement {
	b := builder{numbered: r.syntax.Numbered, fields: fields, args: make([]any, 0, t.fixedArgs+t.rowArgs*(to-from))}
	b.sql.Grow(t.fixedBytes + t.rowBytes*(to-from))
	b.writeRows(t, from, to)
	return r.finish(Statement{SQL: b.sql.String(), Args: b.args, Size: b.sql.Len() + b.size, Query: t.givesRows, Command: command})
}

func (r *Renderer) finish(s Statement) Statement {
	if r.syntax.Bind != nil {
		return r.syntax.Bind(s)
	}
	return s
}

// noRow is the row of a text outside brackets.
const noRow = -1

// builder collects the text and the arguments of one statement.
type builder struct {
	numbered string
	fields   reflect.Value
	sql      strings.Builder
	args     []any
	size     int
	// numbers has the placeholder of each parameter that is the same for all rows.
	numbers map[string]int
	// clock is the value of :host_clock, which is read once for a statement.
	clock int64
	// added, unless nil, is told the parameter and the row of each argument.
	added func(p *part, row int)
}

func (b *builder) add(p *part, row int) {
	b.args = append(b.args, b.argument(p, row))
	if b.added != nil {
		b.added(p, row)
	}
}

func (b *builder) writeRows(t *template, from, to int) {
	b.write(t.before, noRow)
	for row := from; row < to; row++ {
		if row > from {
			b.sql.WriteByte(t.separator)
		}
		b.write(t.repeated, row)
	}
	b.write(t.after, noRow)
}

// write renders parts for a row of their list, or for noRow.
func (b *builder) write(parts []part, row int) {
	for i := range parts {
		p := &parts[i]
		b.sql.WriteString(p.text)
		switch {
		case p.name == "":
		case b.numbered == "":
			b.add(p, row)
			b.sql.WriteByte('?')
		default:
			b.sql.WriteString(b.numbered)
			b.sql.WriteString(strconv.Itoa(b.number(p, row)))
		}
	}
}

// number returns the number of a placeholder, and adds its argument unless it has been added.
func (b *builder) number(p *part, row int) int {
	if n, known := b.numbers[p.name]; known {
		return n
	}
	b.add(p, row)
	if !p.list || row == noRow {
		if b.numbers == nil {
			b.numbers = map[string]int{}
		}
		b.numbers[p.name] = len(b.args)
	}
	return len(b.args)
}

func (b *builder) argument(p *part, row int) any {
	if p.field == nil {
		if b.clock == 0 {
			b.clock = time.Now().UnixMicro()
		}
		return b.clock
	}
	field := b.fields.FieldByIndex(p.field)
	switch {
	case !p.list:
		return b.scalar(field)
	case row >= field.Len():
		return p.null(field)
	case row != noRow:
		return b.scalar(p.element(field, row))
	default:
		return b.array(p, field)
	}
}

func (p *part) element(list reflect.Value, row int) reflect.Value {
	if p.column == nil {
		return list.Index(row)
	}
	return list.Index(row).FieldByIndex(p.column)
}

// kind is that of the list's values.
func (p *part) kind(list reflect.Value) reflect.Kind {
	element := list.Type().Elem()
	if p.column != nil {
		element = element.FieldByIndex(p.column).Type
	}
	return element.Kind()
}

func (p *part) holdsBytes(list reflect.Value) bool { return p.kind(list) == reflect.Slice }

// null returns a NULL of the type of the list's values.
func (p *part) null(list reflect.Value) any {
	if p.holdsBytes(list) {
		return []byte(nil)
	}
	if p.kind(list) == reflect.String {
		return sql.NullString{}
	}
	return sql.NullInt64{}
}

func (b *builder) scalar(v reflect.Value) any {
	switch {
	case v.CanInt():
		return b.integer(v)
	case v.Kind() == reflect.String:
		b.size += v.Len()
		return v.String()
	default:
		return b.bytes(v)
	}
}

func (b *builder) array(p *part, list reflect.Value) any {
	if p.holdsBytes(list) {
		return collect(p, list, b.bytes)
	}
	return collect(p, list, b.integer)
}

func collect[T any](p *part, list reflect.Value, get func(reflect.Value) T) []T {
	values := make([]T, list.Len())
	for i := range values {
		values[i] = get(p.element(list, i))
	}
	return values
}

// valueOverhead is room for a number's digits, or the quotes around bytes.
const valueOverhead = 20

func (b *builder) integer(v reflect.Value) int64 {
	b.size += valueOverhead
	return v.Int()
}

// bytes never returns nil, which drivers would send as NULL.
func (b *builder) bytes(v reflect.Value) []byte {
	b.size += valueOverhead + v.Len()
	if v.IsNil() {
		return []byte{}
	}
	return v.Bytes()
}
