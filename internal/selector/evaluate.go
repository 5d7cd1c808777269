package selector

import "slices"

type operator uint8

const (
	opLiteral operator = iota

	opHeader
	opID
	opKey
	opDestination
	opDeliveryMode
	opPriority
	opTimestamp

	opAdd
	opSubtract
	opMultiply
	opDivide
	opRemainder

	opOr
	opAnd
	opNot
	opIsNull
	opIn
	opLike
	opEqual
	opLess
	opAtMost
	opGreater
	opAtLeast
)

// node is an operator with its operands. It is no interface, so that a caller's [Message] can stay on the stack.
type node struct {
	op          operator
	left, right *node
	literal     value
	// name is that of a header, list that of an IN.
	name string
	list []value
	like *like
}

func (n *node) value(m *Message) value {
	switch n.op {
	case opLiteral:
		return n.literal
	case opHeader:
		header, found := m.Headers[n.name]
		return textIf(found, header)
	case opID:
		return textIf(m.ID != "", m.ID)
	case opKey:
		return textIf(m.Key != "", m.Key)
	case opDestination:
		return textValue("topic://" + m.Topic)
	case opDeliveryMode:
		if m.NonPersistent {
			return textValue("NON_PERSISTENT")
		}
		return textValue("PERSISTENT")
	case opPriority:
		return value{kind: integer, integer: int64(m.Priority)}
	case opTimestamp:
		return value{kind: integer, integer: m.Timestamp.UnixMilli()}
	case opAdd, opSubtract, opMultiply, opDivide, opRemainder:
		return calculate(n.op, n.left.value(m).number(), n.right.value(m).number())
	default:
		return n.truth(m).value()
	}
}

func (n *node) truth(m *Message) truth {
	switch n.op {
	case opOr:
		if left := n.left.truth(m); left != yes {
			return max(left, n.right.truth(m))
		}
		return yes
	case opAnd:
		if left := n.left.truth(m); left != no {
			return min(left, n.right.truth(m))
		}
		return no
	case opNot:
		return -n.left.truth(m)
	case opIsNull:
		return truthOf(n.left.value(m).kind == null)
	case opIn, opLike, opEqual, opLess, opAtMost, opGreater, opAtLeast:
		return n.test(n.left.value(m), m)
	default:
		return n.value(m).truth()
	}
}

// test applies a comparison to its left operand.
func (n *node) test(left value, m *Message) truth {
	switch {
	case left.kind == null:
		return unknown
	case n.op == opIn:
		return truthOf(slices.ContainsFunc(n.list, left.equals))
	case n.op == opLike:
		return truthOf(n.like.match(left.text))
	}
	switch right := n.right.value(m); {
	case right.kind == null:
		return unknown
	case n.op == opEqual:
		return truthOf(left.equals(right))
	default:
		return truthOf(compareNumbers(n.op, left.number(), right.number()))
	}
}
