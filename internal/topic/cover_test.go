package topic_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/restante-mq/restante/internal/topic"
)

// dotted returns every name of up to so many of the segments.
func dotted(length int, segments ...string) []string {
	names := slices.Clone(segments)
	if length > 1 {
		for _, rest := range dotted(length-1, segments...) {
			for _, first := range segments {
				names = append(names, first+"."+rest)
			}
		}
	}
	return names
}

func TestCoversAgreesWithMatchingEveryName(t *testing.T) {
	patterns := slices.DeleteFunc(dotted(3, "a", "b", "*", ">"), func(p string) bool { return topic.CheckPattern(p) != nil })
	names := dotted(4, "a", "b", "c")
	for _, narrow := range patterns {
		require.True(t, topic.Covers(topic.Widen(narrow), narrow), narrow)
		for _, wide := range patterns {
			missed := slices.ContainsFunc(names, func(name string) bool { return topic.Matches(narrow, name) && !topic.Matches(wide, name) })
			if wide != "*.>" || narrow != ">" { // which are the same, though Covers need not know
				require.Equal(t, !missed, topic.Covers(wide, narrow), "%s over %s", wide, narrow)
			}
		}
	}
}

func TestWidenGivesUpOneSegmentAtATime(t *testing.T) {
	for pattern, wider := range map[string]string{"a.b.c": "a.b.>", "a.b.>": "a.>", "a.*": "a.>", "a.>": ">", "a": ">", ">": ">"} {
		require.Equal(t, wider, topic.Widen(pattern))
	}
}
