// Package settingsfile reads the YAML, JSON or XML of a settings file, so that every
// section follows the same rules. No error quotes a value, which may be a password.
package settingsfile

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// The top-level keys. Package factory reads the first two, and the command the last.
const (
	Data      = "data"
	Messaging = "messaging"
	Serve     = "serve"
)

// Node is a value in the file. Nil stands for one that is absent.
type Node = yaml.Node

// LineError is a fault at one line, counted from 1.
type LineError struct {
	Line    int
	Problem string
}

func (e *LineError) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Problem) }

// FaultAt returns a [LineError] for a node that is present.
func FaultAt(node *Node, format string, args ...any) error {
	return &LineError{Line: node.Line, Problem: fmt.Sprintf(format, args...)}
}

// Sections parses a file, and returns the values of its top-level keys. An .option file has none.
func Sections(file []byte) (map[string]*Node, error) {
	if IsXML(file) {
		_, err := NamedElements(file)
		return nil, err
	}
	root, err := onlyDocument(file)
	if err != nil {
		return nil, err
	}
	return Fields(root, "the top level", Data, Messaging, Serve)
}

// onlyDocument returns nil for a file without content.
func onlyDocument(file []byte) (*Node, error) {
	text, err := normalize(file)
	if err != nil {
		return nil, err
	}
	if err := jsonComment(text); err != nil {
		return nil, err
	}
	switch roots, err := parse(text); {
	case err != nil:
		return nil, syntaxFault(text)
	case len(roots) == 0:
		return nil, nil
	case len(roots) > 1:
		return nil, FaultAt(roots[1], "a second document begins; settings are one document")
	default:
		return roots[0], nil
	}
}

// Fields returns the values of a mapping. Its keys must be among known, in any letter case, and
// are returned as known spells them. where names the mapping in errors.
func Fields(node *Node, where string, known ...string) (map[string]*Node, error) {
	values := map[string]*Node{}
	if IsAbsent(node) {
		return values, nil
	}
	keys := strings.Join(known, ", ")
	if node.Kind != yaml.MappingNode {
		return nil, FaultAt(node, "%s must be a mapping with the keys: %s", where, keys)
	}
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], followAlias(pair[1])
		i := slices.IndexFunc(known, func(name string) bool { return strings.EqualFold(name, key.Value) })
		if i < 0 {
			return nil, FaultAt(key, "unknown key %s in %s; the keys are: %s", showKey(node, key, value), where, keys)
		}
		if values[known[i]] != nil {
			return nil, FaultAt(key, "the key %s is given twice in %s", known[i], where)
		}
		values[known[i]] = value
	}
	return values, nil
}

// showKey quotes an unknown key for an error, unless it may be a piece of a password. A missing
// space or an unquoted comma turns part of a value into a key.
func showKey(mapping, key, value *Node) string {
	stray := mapping.Style&yaml.FlowStyle != 0 && value.Kind == yaml.ScalarNode && value.Value == "" && IsAbsent(value)
	if stray || strings.ContainsAny(key.Value, ":=@") {
		return fmt.Sprintf("at column %d (does a value lack its quotes, or a colon its space?)", key.Column)
	}
	return fmt.Sprintf("%.64q", key.Value)
}

// List returns the items of a list that are not blank. where and of name the list and its items in errors.
func List(node *Node, where, of string) ([]*Node, error) {
	if IsAbsent(node) {
		return nil, nil
	}
	if node.Kind != yaml.SequenceNode {
		return nil, FaultAt(node, "%s must be a list of %s", where, of)
	}
	var items []*Node
	for _, item := range node.Content {
		if !IsAbsent(item) {
			items = append(items, followAlias(item))
		}
	}
	return items, nil
}

// Text returns one value with variables expanded, or "" if it is absent.
func Text(node *Node, what string) (string, error) {
	if IsAbsent(node) {
		return "", nil
	}
	if node.Kind != yaml.ScalarNode {
		return "", FaultAt(node, "%s must be text; put it in quotes", what)
	}
	text, err := expand(node.Value)
	if err != nil {
		return "", FaultAt(node, "%s: %v", what, err)
	}
	return text, nil
}

// Texts returns the values of a mapping that holds only text, with variables
// expanded. A key that is absent is left out.
func Texts(node *Node, where string, known ...string) (map[string]string, error) {
	values, err := Fields(node, where, known...)
	if err != nil {
		return nil, err
	}
	texts := map[string]string{}
	for _, key := range known {
		if IsAbsent(values[key]) {
			continue
		}
		texts[key], err = Text(values[key], key)
		if err != nil {
			return nil, err
		}
	}
	return texts, nil
}

// IsAbsent reports whether a value is missing or null.
func IsAbsent(node *Node) bool { return node == nil || node.ShortTag() == "!!null" }

func followAlias(node *Node) *Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// expand replaces each ${NAME} with that environment variable, and $$ with $.
// Any other $ stands for itself, and what a variable holds is not expanded again.
func expand(text string) (expanded string, err error) {
	expanded = regexp.MustCompile(`\$(\$|\{(\w+\})?)`).ReplaceAllStringFunc(text, func(found string) string {
		if found == "$$" {
			return "$"
		}
		name := strings.Trim(found, "${}")
		value, set := os.LookupEnv(name)
		if name == "" {
			err = cmp.Or(err, errors.New("${ must be followed by a variable's name and }; write $$ for a literal $"))
		} else if !set {
			err = cmp.Or(err, fmt.Errorf("the environment variable %s is not set", name))
		}
		return value
	})
	return expanded, err
}
