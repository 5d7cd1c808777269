package selector

import (
	"math"
	"strconv"
	"strings"
)

// truth is ordered so that AND is the lesser of two, OR the greater, and NOT the negative.
type truth int8

const no, unknown, yes truth = -1, 0, 1

func truthOf(b bool) truth {
	if b {
		return yes
	}
	return no
}

func (t truth) value() value {
	if t == unknown {
		return value{}
	}
	return value{kind: boolean, integer: int64(t)}
}

type kind uint8

const (
	null kind = iota
	boolean
	integer
	float
	text
)

// value keeps a boolean's truth in integer.
type value struct {
	kind    kind
	integer int64
	float   float64
	text    string
}

func textValue(s string) value { return value{kind: text, text: s} }

func textIf(present bool, s string) value {
	if !present {
		return value{}
	}
	return textValue(s)
}

// truth takes any text but "true" as false, as JMS's conversion does.
func (v value) truth() truth {
	switch v.kind {
	case null:
		return unknown
	case boolean:
		return truth(v.integer)
	default:
		return truthOf(len(v.text) <= longestScalar && strings.EqualFold(strings.TrimSpace(v.text), "true"))
	}
}

// longestScalar is the most bytes that are read as a number or a truth value, which bounds the work of each comparison.
const longestScalar = 128

// number returns null for what is no number.
func (v value) number() value {
	if v.kind == integer || v.kind == float {
		return v
	}
	if len(v.text) > longestScalar {
		return value{}
	}
	// A failure of strconv allocates, and ParseFloat also takes words such as "inf".
	s := strings.TrimSpace(v.text)
	if strings.TrimLeft(s, "0123456789+-.eE") != "" || !strings.ContainsAny(s, "0123456789") {
		return value{}
	}
	if skipDigits(strings.TrimLeft(s, "+-")) == "" {
		if n, err := strconv.ParseInt(s, 10, 64); err == nil {
			return value{kind: integer, integer: n}
		}
	}
	if f, err := strconv.ParseFloat(s, 64); err == nil {
		return value{kind: float, float: f}
	}
	return value{}
}

func (v value) asFloat() float64 {
	if v.kind == integer {
		return float64(v.integer)
	}
	return v.float
}

// equals converts text to the other value's type. Neither may be null.
func (v value) equals(other value) bool {
	switch {
	case v.kind == text && other.kind == text:
		return v.text == other.text
	case v.kind == boolean || other.kind == boolean:
		return v.truth() == other.truth()
	default:
		return compareNumbers(opEqual, v.number(), other.number())
	}
}

// compareNumbers is false if either is no number.
func compareNumbers(op operator, a, b value) bool {
	switch {
	case a.kind == null || b.kind == null:
		return false
	case a.kind == integer && b.kind == integer:
		return compare(op, a.integer, b.integer)
	default:
		return compare(op, a.asFloat(), b.asFloat())
	}
}

func compare[N int64 | float64](op operator, a, b N) bool {
	switch op {
	case opLess:
		return a < b
	case opAtMost:
		return a <= b
	case opGreater:
		return a > b
	case opAtLeast:
		return a >= b
	default:
		return a == b
	}
}

// calculate promotes as Java does, except that a division keeps its fraction, as in ActiveMQ.
func calculate(op operator, a, b value) value {
	switch {
	case a.kind == null || b.kind == null:
		return value{}
	case a.kind == integer && b.kind == integer && op == opRemainder && b.integer != 0:
		return value{kind: integer, integer: a.integer % b.integer}
	case op == opRemainder:
		return value{kind: float, float: math.Mod(a.asFloat(), b.asFloat())}
	case op == opDivide:
		return value{kind: float, float: a.asFloat() / b.asFloat()}
	case a.kind == integer && b.kind == integer:
		return value{kind: integer, integer: combine(op, a.integer, b.integer)}
	default:
		return value{kind: float, float: combine(op, a.asFloat(), b.asFloat())}
	}
}

func combine[N int64 | float64](op operator, a, b N) N {
	switch op {
	case opAdd:
		return a + b
	case opSubtract:
		return a - b
	default:
		return a * b
	}
}
