package topic

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTwoPatternsOverlapIfSomeNameFitsBoth(t *testing.T) {
	spell := func(segments ...string) []string {
		all := slices.Clone(segments)
		for i := 0; len(all[i]) < len("a.a.a.a"); i++ {
			for _, segment := range segments {
				all = append(all, all[i]+separator+segment)
			}
		}
		return all
	}
	names, patterns := spell("a", "b"), []string{anyRest}
	for _, pattern := range spell("a", "b", anySegment) {
		if len(pattern) < len("a.a.a.a") {
			patterns = append(patterns, pattern, pattern+separator+anyRest)
		}
	}
	for _, listed := range patterns {
		for _, pattern := range patterns {
			want := slices.ContainsFunc(names, func(name string) bool { return Matches(listed, name) && Matches(pattern, name) })
			require.Equal(t, want, Allow(listed).Overlaps(pattern), "%s and %s", listed, pattern)
		}
	}
	require.False(t, Allow().Overlaps(anyRest))
}
