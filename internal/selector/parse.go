package selector

import (
	"errors"
	"slices"
	"strconv"
	"unicode/utf8"
)

// sort is what the parser knows of an expression's type.
type sort string

const (
	// anySort is that of a header, which is read as whatever it is used for.
	anySort       sort = "a header"
	conditionSort sort = "a condition"
	numberSort    sort = "a number"
	textSort      sort = "text"
)

// expression is a node, with what an error about it needs.
type expression struct {
	*node
	sort  sort
	start int
}

// parser has a method for each level of precedence, from the loosest to the tightest.
type parser struct {
	scanner
	depth int
}

// parse returns nil if the text is blank or wrong.
func parse(text string) (*node, error) {
	p := &parser{scanner: scanner{source: text}}
	p.next()
	if p.token.kind == endToken {
		return nil, p.err
	}
	root := p.or()
	if p.token.kind != endToken {
		p.unexpected("an operator or the end")
	}
	p.need(conditionSort, root)
	if p.err != nil {
		return nil, p.err
	}
	return root.node, nil
}

func (p *parser) at(symbols ...string) bool {
	return p.token.kind == symbolToken && slices.Contains(symbols, p.token.text)
}

func (p *parser) take(symbol string) bool {
	found := p.at(symbol)
	if found {
		p.next()
	}
	return found
}

func (p *parser) expect(symbol string) {
	if !p.take(symbol) {
		p.unexpected(symbol)
	}
}

func (p *parser) unexpected(wanted string) {
	if t := p.token; t.kind == endToken {
		p.failAt(t.start, "expected %s, but it ends there", wanted)
	} else {
		p.failAt(t.start, "expected %s, but found %.40q", wanted, p.source[t.start:t.end])
	}
}

// need checks that an expression can be used as a sort.
func (p *parser) need(wanted sort, e expression) *node {
	switch {
	case e.sort == wanted || e.sort == anySort:
	case e.op == opSubtract && e.left.op == opHeader:
		p.failAt(e.start, "expected %s, but found a subtraction; put a name that has a hyphen in double quotes", wanted)
	default:
		p.failAt(e.start, "expected %s, but found %s", wanted, e.sort)
	}
	return e.node
}

// nested parses what a parenthesis, a NOT or a sign at an offset applies to.
func (p *parser) nested(start int, inner func() expression) expression {
	p.depth++
	if p.depth > MaxDepth {
		p.failAt(start, "it nests more than %d deep", MaxDepth)
	}
	e := inner()
	p.depth--
	e.start = start
	return e
}

// chain parses operands of one sort, joined from the left.
func (p *parser) chain(s sort, operand func() expression, symbols ...string) expression {
	left := operand()
	for p.at(symbols...) {
		left.node = &node{op: operatorOf(p.next().text), left: p.need(s, left), right: p.need(s, operand())}
		left.sort = s
	}
	return left
}

func (p *parser) or() expression  { return p.chain(conditionSort, p.and, "OR") }
func (p *parser) and() expression { return p.chain(conditionSort, p.not, "AND") }

func (p *parser) not() expression {
	if !p.at("NOT") {
		return p.comparison()
	}
	e := p.nested(p.next().start, p.not)
	return expression{&node{op: opNot, left: p.need(conditionSort, e)}, conditionSort, e.start}
}

func (p *parser) comparison() expression {
	left := p.sum()
	var n *node
	var negated bool
	switch {
	case p.at("=", "<>"):
		negated = p.next().text == "<>"
		n = &node{op: opEqual, left: left.node, right: p.comparedWith(left, p.sum())}
	case p.at("<", "<=", ">", ">="):
		n = p.order(p.next().text, left, p.sum())
	case p.take("IS"):
		negated = p.take("NOT")
		p.expect("NULL")
		n = &node{op: opIsNull, left: left.node}
	case p.at("NOT", "BETWEEN", "IN", "LIKE"):
		negated = p.take("NOT")
		if p.take("BETWEEN") {
			n, negated = p.between(left, negated), false
		} else {
			n = p.membership(left)
		}
	default:
		return left
	}
	if negated {
		n = &node{op: opNot, left: n}
	}
	return expression{n, conditionSort, left.start}
}

// comparedWith checks that two expressions could be equal.
func (p *parser) comparedWith(left, right expression) *node {
	switch {
	case left.sort == anySort || right.sort == anySort:
	case left.op == opSubtract:
		p.need(right.sort, left)
	default:
		p.need(left.sort, right)
	}
	return right.node
}

func (p *parser) order(symbol string, left, right expression) *node {
	return &node{op: operatorOf(symbol), left: p.need(numberSort, left), right: p.need(numberSort, right)}
}

// between gives the comparisons by which JMS defines it.
func (p *parser) between(subject expression, negated bool) *node {
	low := p.sum()
	p.expect("AND")
	high := p.sum()
	if negated {
		return &node{op: opOr, left: p.order("<", subject, low), right: p.order(">", subject, high)}
	}
	return &node{op: opAnd, left: p.order(">=", subject, low), right: p.order("<=", subject, high)}
}

// membership parses an IN or a LIKE.
func (p *parser) membership(subject expression) *node {
	if p.take("LIKE") {
		return &node{op: opLike, left: p.need(textSort, subject), like: p.likePattern()}
	}
	if !p.take("IN") {
		p.unexpected("BETWEEN, IN or LIKE")
	}
	n := &node{op: opIn, left: subject.node}
	p.expect("(")
	for more := true; more; more = p.take(",") {
		item := p.signed()
		if item.op != opLiteral {
			p.failAt(item.start, "the list of an IN holds only literals, and text goes in single quotes")
		}
		n.list = append(n.list, p.comparedWith(subject, item).literal)
	}
	p.expect(")")
	return n
}

func (p *parser) likePattern() *like {
	pattern, escape := p.text(), noEscape
	if p.take("ESCAPE") {
		t := p.text()
		if utf8.RuneCountInString(t.text) != 1 {
			p.failAt(t.start, "ESCAPE takes one character")
		}
		escape, _ = utf8.DecodeRuneInString(t.text)
	}
	if utf8.RuneCountInString(pattern.text) > MaxLike {
		p.failAt(pattern.start, "the pattern has more than %d characters", MaxLike)
		return nil
	}
	return newLike(pattern.text, escape)
}

func (p *parser) text() token {
	if p.token.kind != textToken {
		p.unexpected("text in single quotes")
	}
	return p.next()
}

func (p *parser) sum() expression     { return p.chain(numberSort, p.product, "+", "-") }
func (p *parser) product() expression { return p.chain(numberSort, p.signed, "*", "/", "%") }

func (p *parser) signed() expression {
	if !p.at("+", "-") {
		return p.operand()
	}
	sign := p.next()
	if p.token.kind == numberToken { // the lowest integer has no positive form
		return p.number(sign.text, sign.start)
	}
	e, zero := p.nested(sign.start, p.signed), &node{op: opLiteral, literal: value{kind: integer}}
	return expression{&node{op: operatorOf(sign.text), left: zero, right: p.need(numberSort, e)}, numberSort, sign.start}
}

func (p *parser) operand() expression {
	switch t := p.token; {
	case t.kind == numberToken:
		return p.number("", t.start)
	case t.kind == textToken:
		return expression{&node{op: opLiteral, literal: textValue(p.next().text)}, textSort, t.start}
	case t.kind == quotedNameToken:
		return expression{&node{op: opHeader, name: p.next().text}, anySort, t.start}
	case t.kind == nameToken:
		return p.identifier()
	case p.at("TRUE", "FALSE"):
		return expression{&node{op: opLiteral, literal: truthOf(p.next().text == "TRUE").value()}, conditionSort, t.start}
	case p.take("("):
		e := p.nested(t.start, p.or)
		p.expect(")")
		return e
	case p.at("NULL"):
		p.failAt(t.start, "NULL goes only in IS NULL and IS NOT NULL")
	}
	p.unexpected("a name or a value")
	return expression{node: &node{op: opLiteral}, sort: anySort}
}

func (p *parser) number(sign string, start int) expression {
	literal := p.next().text
	v, err := parseLiteral(sign, literal)
	if errors.Is(err, strconv.ErrRange) {
		p.failAt(start, "%.40q does not fit in 64 bits", literal)
	} else if err != nil {
		p.failAt(start, "%.40q is not a number", literal)
	}
	return expression{&node{op: opLiteral, literal: v}, numberSort, start}
}

func (p *parser) identifier() expression {
	t := p.next()
	e := expression{&node{op: opHeader, name: t.text}, anySort, t.start}
	switch t.text {
	case "JMSCorrelationID":
		e.name = "correlation-id"
	case "JMSReplyTo":
		e.name = "reply-to"
	case "JMSType":
		e.name = "type"
	case "JMSMessageID":
		e.op = opID
	case "JMSXGroupID":
		e.op = opKey
	case "JMSDestination":
		e.op, e.sort = opDestination, textSort
	case "JMSDeliveryMode":
		e.op, e.sort = opDeliveryMode, textSort
	case "JMSPriority":
		e.op, e.sort = opPriority, numberSort
	case "JMSTimestamp":
		e.op, e.sort = opTimestamp, numberSort
	case "JMSExpiration", "JMSDeliveryTime", "JMSRedelivered", "JMSXDeliveryCount":
		p.failAt(t.start, "%s is not known until a message is stored, and a selector is applied before that", t.text)
	}
	if p.at("(") || p.token.kind == textToken && (t.text == "XPATH" || t.text == "XQUERY") {
		p.failAt(t.start, "%.40q is not supported: JMS has no functions, and no way to select by the body", t.text)
	}
	return e
}

func operatorOf(symbol string) operator {
	return map[string]operator{
		"OR": opOr, "AND": opAnd, "<": opLess, "<=": opAtMost, ">": opGreater, ">=": opAtLeast,
		"+": opAdd, "-": opSubtract, "*": opMultiply, "/": opDivide, "%": opRemainder,
	}[symbol]
}
