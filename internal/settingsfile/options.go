package settingsfile

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"io"
	"path"
	"strings"

	"github.com/restante-mq/restante/internal/textfile"
)

// maxDepth is far above that of any real file. It bounds the work on paths.
const maxDepth = 64

// Element is an element of an .option file that has a name, such as a connection.
type Element struct {
	// Path is in lower case: that of its option, and then the elements around it.
	Path string
	Line int
	// Attributes have keys in lower case, and values without spaces around them. The element's name is under "name".
	Attributes map[string]string
}

// IsXML reports whether a file is XML, and so to be read by [NamedElements].
func IsXML(file []byte) bool {
	text, err := textfile.Decode(file)
	return err == nil && bytes.HasPrefix(bytes.TrimSpace(text), []byte("<"))
}

// NamedElements reads one of Zongsoft's .option files.
func NamedElements(file []byte) (elements []Element, _ error) {
	text, err := textfile.Decode(file)
	if err != nil {
		return nil, err
	}
	// The decoder counts only line feeds.
	decoder := xml.NewDecoder(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))))
	// Editors change the encoding and leave the declaration. Bytes that are not UTF-8 are still refused.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	var paths []string
	for {
		line, _ := decoder.InputPos()
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return elements, nil
		} else if err != nil {
			line, _ = decoder.InputPos()
			return nil, &LineError{Line: line, Problem: xmlProblem(err)}
		}
		switch token := token.(type) {
		case xml.EndElement:
			paths = paths[:len(paths)-1]
		case xml.StartElement:
			name := strings.ToLower(token.Name.Local)
			attributes, unique := attributesOf(name, token.Attr)
			switch depth := len(paths); {
			case !unique:
				return nil, &LineError{Line: line, Problem: "an attribute is given twice"}
			case depth == 0 && name != "options" && name != "configuration", depth == 1 && name != "option":
				return nil, &LineError{Line: line, Problem: `an .option file has <option path="…"> elements inside <options> or <configuration>`}
			case depth == maxDepth || len(name)+len(attributes["path"]) > 1024:
				return nil, &LineError{Line: line, Problem: "the elements are nested too deeply, or a path is too long"}
			case depth <= 1:
				paths = append(paths, path.Join("/", strings.ToLower(attributes["path"])))
			default:
				if attributes["name"] != "" {
					elements = append(elements, Element{Path: paths[depth-1], Line: line, Attributes: attributes})
				}
				paths = append(paths, path.Join(paths[depth-1], name))
			}
		}
	}
}

func attributesOf(element string, list []xml.Attr) (attributes map[string]string, unique bool) {
	attributes = map[string]string{}
	for _, attribute := range list {
		attributes[strings.ToLower(attribute.Name.Local)] = strings.TrimSpace(attribute.Value)
	}
	unique = len(attributes) == len(list)
	attributes["name"] = cmp.Or(attributes[element+".name"], attributes[element+".key"], attributes["name"])
	return attributes, unique
}

// xmlProblem has words of its own, since the decoder's may quote a password.
func xmlProblem(err error) string {
	switch message := err.Error(); {
	case strings.Contains(message, "entity"), strings.Contains(message, "unescaped <"):
		return "not valid XML: in a value, write &amp; for & and &lt; for <"
	case strings.Contains(message, "UTF-8"):
		return "the file is not in UTF-8 or UTF-16; save it as one of them"
	case strings.Contains(message, "EOF"), strings.Contains(message, "closed by"), strings.Contains(message, "end element"):
		return "not valid XML: an element, a comment or a value is not closed"
	}
	return `not valid XML: an attribute is name="value", with &quot; for a quote inside it`
}
