package topic

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// dotted returns every name of up to length of the segments.
func dotted(length int, segments ...string) []string {
	if length == 0 {
		return nil
	}
	names := slices.Clone(segments)
	for _, rest := range dotted(length-1, segments...) {
		for _, first := range segments {
			names = append(names, first+"."+rest)
		}
	}
	return names
}

func TestAPatternIsCoveredExactlyIfEveryNameThatFitsItIsAllowed(t *testing.T) {
	names := dotted(5, "a", "other")
	patterns := slices.DeleteFunc(dotted(3, "a", "*", ">"), func(p string) bool { return CheckPattern(p) != nil })
	asFilter := strings.NewReplacer(".", "/", "*", "+", ">", "#")
	for _, first := range patterns {
		for _, second := range patterns {
			allowed := Allow(first, second)
			for _, pattern := range slices.Concat(patterns, []string{"other", "a.a.a.a.>", "a.other.a.a.a"}) {
				leaks := slices.ContainsFunc(names, func(name string) bool {
					return Matches(pattern, name) && !Matches(first, name) && !Matches(second, name)
				})
				require.Equal(t, !leaks, allowed.Covers(pattern), "%s by %s and %s", pattern, first, second)
				require.Equal(t, !leaks, allowed.CoversMQTT(asFilter.Replace(pattern)), "%s by %s and %s", pattern, first, second)
			}
		}
	}
}

func TestAnMQTTLevelIsOneSegmentWhateverItHolds(t *testing.T) {
	allowed := Allow("plant.a.>", "room.*.heat", "fw.v1/2", "%.root")
	for filter, want := range map[string]bool{
		"plant/a/x.y": true, "plant/a/>": true, "room/1.2/heat": true, "room/*/heat": true, "room/>/heat": true, "room//heat": true,
		"fw/v1.2": true, "/root": true, "fw/v1/2": false, "%/root": false,
		"plant.a": false, "plant.a/x": false, "plant/a.x": false, "plant/*": false, "plant/>": false, "/plant/a": false,
		"room/1.heat": false, "room/1/heat/": false, "room/1/heat/>": false, "room/#": false, ">": false, "": false,
	} {
		assert.Equal(t, want, allowed.CoversMQTT(filter), filter)
	}
}

func TestNoListAllowsAllAndAnEmptyOneNothing(t *testing.T) {
	var absent *Allowed
	for _, pattern := range []string{"a", "a.b.c", "*", ">", "a.>", ""} {
		assert.True(t, absent.Covers(pattern), pattern)
		assert.False(t, Allow().Covers(pattern), pattern)
	}
}
