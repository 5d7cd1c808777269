package topic

import "strings"

// MQTT's topics and the store's correspond one to one:
//
//   - The characters "/", "+" and "#" change places with ".", "*" and ">", as they do in ActiveMQ.
//   - An empty level is the segment "%", so that a pattern can name it. The level "%" is an empty segment.
//   - A "*" or ">" inside a segment would become one of MQTT's wildcards, so it is "%2A" or "%3E" in the
//     level. Those two texts inside a segment are "%252A" and "%253E", and so on.
const (
	levelSeparator = "/"
	escape         = "%"
	// escapedEscape follows the escape once for each further time that a wildcard has been escaped.
	escapedEscape = "25"
)

// FromMQTT returns the store's name for an MQTT topic.
func FromMQTT(topic string) string { return convert(topic, levelSeparator, separator, segmentOf) }

// ToMQTT returns the MQTT topic of a name that has no wildcard. It undoes [FromMQTT], and the reverse.
func ToMQTT(name string) string { return convert(name, separator, levelSeparator, levelOf) }

// PatternOf returns a valid pattern that matches the name of each topic that an MQTT filter matches.
//
// It matches more in two cases. No pattern leaves out the names that begin with "$", as a filter does that
// begins with a wildcard. And "*" stands in for a segment that no pattern can name: see [CheckPattern].
func PatternOf(filter string) string {
	if filter == escape {
		return filter
	}
	segments := strings.Split(filter, levelSeparator)
	for i, level := range segments {
		segments[i] = segmentOf(level)
		last := i == len(segments)-1
		if segments[i] == "" || strings.ContainsAny(segments[i], anySegment+anyRest) && (level != "#" || !last) {
			segments[i] = anySegment
		}
	}
	return strings.Join(segments, separator)
}

// Shorten returns a pattern of at most size bytes that matches all that a valid one does.
func Shorten(pattern string, size int) string {
	if len(pattern) <= size {
		return pattern
	}
	return pattern[:strings.LastIndex(pattern[:size-len(anyRest)], separator)+1] + anyRest
}

func convert(text, from, to string, convertPart func(string) string) string {
	if text == escape {
		return text // neither side has an empty topic
	}
	var converted strings.Builder
	converted.Grow(len(text))
	between := ""
	for part := range strings.SplitSeq(text, from) {
		converted.WriteString(between)
		converted.WriteString(convertPart(part))
		between = to
	}
	return converted.String()
}

func segmentOf(level string) string {
	if !strings.Contains(level, escape) || level == escape || isEscapedWildcard(level) {
		return swap(level)
	}
	pieces := strings.Split(swap(level), escape)
	for i := 1; i < len(pieces); i++ {
		switch wildcard, times, rest := cutEscapedWildcard(pieces[i]); {
		case times == 1:
			pieces[i] = wildcard + rest
		case times > 1:
			pieces[i] = escape + pieces[i][len(escapedEscape):]
		default:
			pieces[i] = escape + pieces[i]
		}
	}
	return strings.Join(pieces, "")
}

func levelOf(segment string) string {
	if !strings.ContainsAny(segment, escape+anySegment+anyRest) || isEscapedWildcard(segment) {
		return swap(segment)
	}
	pieces := strings.Split(segment, escape)
	for i := 1; i < len(pieces); i++ {
		if _, times, _ := cutEscapedWildcard(pieces[i]); times > 0 {
			pieces[i] = escapedEscape + pieces[i]
		}
	}
	return swap(strings.ReplaceAll(strings.ReplaceAll(strings.Join(pieces, escape), anySegment, "%2A"), anyRest, "%3E"))
}

// isEscapedWildcard reports whether a level or a segment is nothing else. That is the same on both sides, since no topic has a bare wildcard.
func isEscapedWildcard(part string) bool {
	escaped, found := strings.CutPrefix(part, escape)
	_, times, rest := cutEscapedWildcard(escaped)
	return found && times > 0 && rest == ""
}

// cutEscapedWildcard reads what follows an escape. times is how often the wildcard has been escaped, or zero if there is none.
func cutEscapedWildcard(text string) (wildcard string, times int, rest string) {
	for times = 1; strings.HasPrefix(text, escapedEscape); times++ {
		text = text[len(escapedEscape):]
	}
	if rest, found := strings.CutPrefix(text, "2A"); found {
		return anySegment, times, rest
	}
	if rest, found := strings.CutPrefix(text, "3E"); found {
		return anyRest, times, rest
	}
	return "", 0, ""
}

// swap exchanges each side's special characters for the other's, and nothing for the escape.
func swap(part string) string {
	const these, those = "/+#.*>", ".*>/+#"
	switch {
	case part == "":
		return escape
	case part == escape:
		return ""
	case !strings.ContainsAny(part, these):
		return part
	}
	swapped := []byte(part)
	for i, b := range swapped {
		if at := strings.IndexByte(these, b); at >= 0 {
			swapped[i] = those[at]
		}
	}
	return string(swapped)
}
