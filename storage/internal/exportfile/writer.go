package exportfile

import (
	"bufio"
	"encoding/json"
	"io"
)

const bufferSize = 256 << 10

// Writer writes lines, and counts them.
type Writer struct {
	Counts  Counts
	buffer  *bufio.Writer
	encoder *json.Encoder
}

// NewWriter returns a writer whose first line must be the header.
func NewWriter(out io.Writer) *Writer {
	w := &Writer{buffer: bufio.NewWriterSize(out, bufferSize)}
	w.encoder = json.NewEncoder(w.buffer)
	w.encoder.SetEscapeHTML(false)
	return w
}

// Write adds a line, or several if its list is long.
func (w *Writer) Write(line Line) error {
	w.Counts.add(&line)
	var rest More
	switch {
	case line.Message != nil:
		line.Message = new(*line.Message)
		line.Message.Deliveries, rest.Deliveries = cutList(line.Message.Deliveries)
	case line.Queue != nil:
		line.Queue = new(*line.Queue)
		line.Queue.Subscriptions, rest.Subscriptions = cutList(line.Queue.Subscriptions)
		line.Queue.Selectors, rest.Selectors = selectorsOf(line.Queue.Subscriptions, line.Queue.Selectors), line.Queue.Selectors
	}
	for {
		line.Continued = len(rest.Deliveries)+len(rest.Subscriptions) > 0
		if err := w.encoder.Encode(&line); err != nil || !line.Continued {
			return err
		}
		line = Line{More: &More{}}
		line.More.Deliveries, rest.Deliveries = cutList(rest.Deliveries)
		line.More.Subscriptions, rest.Subscriptions = cutList(rest.Subscriptions)
		line.More.Selectors = selectorsOf(line.More.Subscriptions, rest.Selectors)
	}
}

func selectorsOf(patterns []string, all map[string]string) map[string]string {
	selectors := map[string]string{}
	for _, pattern := range patterns {
		if selector, found := all[pattern]; found {
			selectors[pattern] = selector
		}
	}
	return selectors
}

func cutList[T any](list []T) (first, rest []T) {
	n := min(len(list), mostInLine)
	return list[:n], list[n:]
}

// End writes the closing line and all that is buffered.
func (w *Writer) End() error {
	if err := w.Write(Line{End: &w.Counts}); err != nil {
		return err
	}
	return w.buffer.Flush()
}
