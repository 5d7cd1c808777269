package selector

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind uint8

const (
	endToken tokenKind = iota
	// A symbolToken is an operator, a bracket, a comma, or a keyword in upper case.
	symbolToken
	nameToken
	quotedNameToken
	textToken
	numberToken
)

type token struct {
	kind tokenKind
	// text is without its quotes.
	text string
	// start and end are offsets in the selector.
	start, end int
}

// scanner reads one token ahead. After its first error it gives only the end, so that the parser need not check each step.
type scanner struct {
	source string
	token  token
	err    error
}

func (s *scanner) failAt(offset int, format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf("the selector is wrong at character %d: %s", utf8.RuneCountInString(s.source[:offset])+1, fmt.Sprintf(format, args...))
	}
	s.token = token{start: len(s.source), end: len(s.source)}
}

// next returns the current token, and reads the one after it.
func (s *scanner) next() token {
	current, rest := s.token, skipBlanks(s.source[s.token.end:])
	start := len(s.source) - len(rest)
	kind, text, size, err := scanToken(rest)
	s.token = token{kind: kind, text: text, start: start, end: start + size}
	if err != nil {
		s.failAt(start, "%v", err)
	}
	return current
}

// skipBlanks also skips comments. As in ActiveMQ, "--" begins one only if a line's end follows.
func skipBlanks(text string) string {
	for {
		text = strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || r == '\uFEFF' })
		switch {
		case strings.HasPrefix(text, "/*") && strings.Contains(text[2:], "*/"):
			_, text, _ = strings.Cut(text[2:], "*/")
		case strings.HasPrefix(text, "--") && strings.ContainsAny(text, "\r\n"):
			text = text[strings.IndexAny(text, "\r\n"):]
		default:
			return text
		}
	}
}

func scanToken(rest string) (_ tokenKind, text string, size int, err error) {
	switch first, _ := utf8.DecodeRuneInString(rest); {
	case rest == "":
		return endToken, "", 0, nil
	case first == '\'':
		text, size, err = scanQuoted(rest)
		return textToken, text, size, err
	case first == '"':
		text, size, err = scanQuoted(rest)
		return quotedNameToken, text, size, err
	case skipDigits(rest) != rest || first == '.' && skipDigits(rest[1:]) != rest[1:]:
		text = scanNumber(rest)
		return numberToken, text, len(text), nil
	case beginsName(first):
		text = rest[:len(rest)-len(strings.TrimLeftFunc(rest, continuesName))]
		if keyword := strings.ToUpper(text); len(keyword) == len(text) && isKeyword(keyword) {
			return symbolToken, keyword, len(text), nil
		}
		return nameToken, text, len(text), nil
	case strings.HasPrefix(rest, "<>") || strings.HasPrefix(rest, "<=") || strings.HasPrefix(rest, ">="):
		return symbolToken, rest[:2], 2, nil
	case strings.ContainsRune("=<>+-*/%(),", first):
		return symbolToken, rest[:1], 1, nil
	case strings.HasPrefix(rest, "!="):
		return endToken, "", 0, errors.New("write <> for !=")
	default:
		return endToken, "", 0, fmt.Errorf("%q has no meaning outside quotes", first)
	}
}

func beginsName(r rune) bool    { return unicode.In(r, unicode.L, unicode.Nl, unicode.Sc, unicode.Pc) }
func continuesName(r rune) bool { return beginsName(r) || unicode.In(r, unicode.Nd, unicode.M) }

func skipDigits(text string) string {
	for text != "" && '0' <= text[0] && text[0] <= '9' {
		text = text[1:]
	}
	return text
}

func isKeyword(word string) bool {
	switch word {
	case "AND", "BETWEEN", "ESCAPE", "FALSE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE":
		return true
	}
	return false
}

// scanQuoted takes a doubled quote as one.
func scanQuoted(rest string) (text string, size int, _ error) {
	quote := rest[:1]
	for strings.HasPrefix(rest[size:], quote) {
		length := strings.Index(rest[size+1:], quote)
		if length < 0 {
			return "", 0, errors.New("this quote is never closed")
		}
		size += length + 2
	}
	return strings.ReplaceAll(rest[1:size-1], quote+quote, quote), size, nil
}

// scanNumber takes all that could belong to a number, and leaves it to [parseLiteral] to judge.
func scanNumber(rest string) string {
	exponents := "eE"
	if isHex(rest) {
		exponents = "pP"
	}
	previous := ' '
	for i, r := range rest {
		isSign := (r == '+' || r == '-') && strings.ContainsRune(exponents, previous)
		if !isSign && r != '.' && !continuesName(r) {
			return rest[:i]
		}
		previous = r
	}
	return rest
}

func isHex(literal string) bool {
	return strings.HasPrefix(literal, "0x") || strings.HasPrefix(literal, "0X")
}

// parseLiteral reads a number as Java writes it. Go's forms are the same, but for the suffixes.
func parseLiteral(sign, literal string) (value, error) {
	literal = strings.ToLower(literal)
	marksOfFloat := ".efd"
	if isHex(literal) {
		marksOfFloat = "p"
	}
	if !strings.ContainsAny(literal, marksOfFloat) {
		n, err := strconv.ParseInt(sign+strings.TrimSuffix(literal, "l"), 0, 64)
		return value{kind: integer, integer: n}, err
	}
	if last := len(literal) - 1; literal[last] == 'f' || literal[last] == 'd' {
		literal = literal[:last]
	}
	f, err := strconv.ParseFloat(sign+literal, 64)
	return value{kind: float, float: f}, err
}
