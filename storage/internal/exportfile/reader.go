package exportfile

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash"
	"io"
	"maps"
	"reflect"
	"strings"
	"unicode/utf8"

	"github.com/restante-mq/restante/storage/driver"
)

// Reader reads an export. Its errors name the line, and those about
// the text itself are [driver.ErrInvalid].
type Reader struct {
	// Counts are of the lines read so far.
	Counts Counts
	// Number is that of the last line read, empty ones counted.
	Number int
	// Bytes is the length of the lines that the mark covers.
	Bytes int64

	lines   *bufio.Scanner
	longest int
	schema  schema
	// done and hash make up the [Mark].
	done int
	hash hash.Hash
}

// Mark identifies the lines read after the header, whatever white space is around them.
type Mark struct {
	Lines int    `json:"lines"`
	Hash  string `json:"hash"`
}

// NewReader returns a reader that refuses lines of more than longest bytes with [driver.ErrTooLarge] too.
func NewReader(in io.Reader, longest int) *Reader {
	r := &Reader{lines: bufio.NewScanner(in), longest: longest, schema: collectFields(reflect.TypeFor[Line](), schema{}), hash: sha256.New()}
	r.lines.Buffer(make([]byte, min(bufferSize, longest)), longest)
	r.lines.Split(splitLines())
	return r
}

// splitLines searches each byte once. [bufio.ScanLines] begins again after every
// read, so a long line that arrives in small parts would cost the square of its length.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (advance int, line []byte, _ error) {
		switch i := bytes.IndexByte(data[searched:], '\n'); {
		case i >= 0:
			advance = searched + i + 1
		case atEOF && len(data) > 0:
			advance = len(data)
		default:
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return advance, data[:advance], nil
	}
}

// Mark returns how far the reader has come.
func (r *Reader) Mark() Mark { return Mark{Lines: r.done, Hash: hex.EncodeToString(r.hash.Sum(nil))} }

// Header reads the first line.
func (r *Reader) Header() (Header, error) {
	text, err := r.text()
	if errors.Is(err, io.EOF) {
		return Header{}, fmt.Errorf("%w: the input is empty", driver.ErrInvalid)
	} else if err != nil {
		return Header{}, err
	}
	// Nothing else of a newer format can be assumed.
	var first struct {
		Header *struct{ Version int } `json:"restante_export"`
	}
	if json.Unmarshal(text, &first) != nil || first.Header == nil || first.Header.Version < 1 {
		return Header{}, r.refuse(`an export begins with a line such as {"restante_export":{"version":%d}}`, Version)
	}
	if version := first.Header.Version; version > Version {
		return Header{}, r.refuse("the export is in format %d, and this release of Restante reads up to %d; use a newer one", version, Version)
	}
	line, err := r.decode(text)
	if err != nil {
		return Header{}, err
	}
	return *line.Header, nil
}

// Next reads a line after the header, joined with those that continue it. It returns
// [io.EOF] in place of a closing line that agrees with the rest and ends the input.
func (r *Reader) Next() (*Line, error) {
	line, err := r.part()
	switch {
	case err != nil:
		return nil, err
	case line.End != nil:
		return nil, r.end(*line.End)
	case line.More != nil:
		return nil, r.refuse(`"more" must follow a line that is continued`)
	case line.Continued:
		if err := r.join(line); err != nil {
			return nil, err
		}
	}
	r.Counts.add(line)
	r.done++
	return line, nil
}

// join adds the lines that continue one. It checks their names, so that endless repeats cannot fill the memory.
func (r *Reader) join(line *Line) error {
	seen := map[string]bool{"": true}
	for line.Continued {
		next, err := r.part()
		if err != nil {
			return err
		}
		var names []string
		switch more := next.More; {
		case more != nil && line.Message != nil && more.Subscriptions == nil && more.Selectors == nil:
			line.Message.Deliveries = append(line.Message.Deliveries, more.Deliveries...)
			for _, delivery := range more.Deliveries {
				names = append(names, delivery.Queue)
			}
		case more != nil && line.Queue != nil && more.Deliveries == nil:
			line.Queue.Subscriptions, names = append(line.Queue.Subscriptions, more.Subscriptions...), more.Subscriptions
			if len(selectorsOf(names, more.Selectors)) < len(more.Selectors) {
				return r.refuse("a selector is for a pattern that is not among this line's subscriptions")
			}
			if line.Queue.Selectors == nil {
				line.Queue.Selectors = more.Selectors
			} else {
				maps.Copy(line.Queue.Selectors, more.Selectors)
			}
		default:
			return r.refuse(`the line before is continued, so this must be "more" of its deliveries or subscriptions`)
		}
		for _, name := range names {
			if seen[name] {
				return r.refuse("the queue or pattern %.80q is empty or repeated", name)
			}
			seen[name] = true
		}
		line.Continued = next.Continued
	}
	return nil
}

// part reads one line of text.
func (r *Reader) part() (*Line, error) {
	text, err := r.text()
	if errors.Is(err, io.EOF) {
		return nil, r.refuse(`the export is cut short after this line: its closing line, {"end":…}, is missing`)
	} else if err != nil {
		return nil, err
	}
	line, err := r.decode(text)
	switch {
	case err != nil:
		return nil, err
	case line.Header != nil:
		return nil, r.refuse("another export begins before this one has ended")
	case line.End == nil:
		r.hash.Write(text)
		r.Bytes += int64(len(text))
	}
	return line, nil
}

func (r *Reader) end(counts Counts) error {
	if counts != (Counts{}) && counts != r.Counts {
		return r.refuse(`the closing line counts %+v, but the export has %+v; if it was edited on purpose, close it with {"end":{}}`, counts, r.Counts)
	}
	if _, err := r.text(); err != nil {
		return err
	}
	return r.refuse("there is more after the closing line")
}

// text returns the next line that is not empty.
func (r *Reader) text() ([]byte, error) {
	for r.lines.Scan() && r.lines.Err() == nil { // a failed read leaves part of a line
		r.Number++
		if text := bytes.TrimSpace(bytes.TrimPrefix(r.lines.Bytes(), []byte("\ufeff"))); len(text) > 0 {
			return text, nil
		}
	}
	switch err := r.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return nil, fmt.Errorf("line %d: %w: %w: it has more than %d bytes", r.Number+1, driver.ErrInvalid, driver.ErrTooLarge, r.longest)
	case err != nil:
		return nil, fmt.Errorf("reading line %d: %w", r.Number+1, err)
	}
	return nil, io.EOF
}

func (r *Reader) decode(text []byte) (*Line, error) {
	if !utf8.Valid(text) { // which the decoder would quietly replace
		return nil, r.refuse("it is not UTF-8")
	}
	if !json.Valid(text) {
		return nil, r.refuse("%.300s", syntaxFault(text))
	}
	var line Line
	err := r.schema.checkStrictly(text)
	if err == nil {
		err = json.Unmarshal(text, &line)
	}
	mistyped, isMistyped := errors.AsType[*json.UnmarshalTypeError](err)
	switch {
	case isMistyped:
		return nil, r.refuse("%q cannot be a JSON %s", strings.ReplaceAll(mistyped.Field, "Content.", ""), mistyped.Value)
	case err != nil:
		return nil, r.refuse("%.300s", strings.TrimPrefix(err.Error(), "json: "))
	case line.kinds() != 1:
		return nil, r.refuse("it must have exactly one of queue, message, more, remembered, record and end")
	case line.Continued && line.Message == nil && line.Queue == nil && line.More == nil:
		return nil, r.refuse("only a queue or a message can be continued")
	}
	return &line, nil
}

func syntaxFault(text []byte) string {
	switch err := json.NewDecoder(bytes.NewReader(text)).Decode(new(json.RawMessage)); {
	case err == nil:
		return "there is more after its JSON object"
	case errors.Is(err, io.ErrUnexpectedEOF):
		return "it is cut short"
	default:
		return err.Error()
	}
}

func (l *Line) kinds() (n int) {
	for _, set := range []bool{l.Header != nil, l.Queue != nil, l.Message != nil, l.Remembered != nil, l.Record != nil, l.End != nil, l.More != nil} {
		if set {
			n++
		}
	}
	return n
}

func (r *Reader) refuse(format string, args ...any) error {
	return fmt.Errorf("line %d: %w: %s", r.Number, driver.ErrInvalid, fmt.Sprintf(format, args...))
}
