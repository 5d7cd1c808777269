package topic

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMQTTTopicsAndTheirNames(t *testing.T) {
	for topic, name := range map[string]string{
		"plant/7/heat": "plant.7.heat", "fw/v1.2": "fw.v1/2", "a/*/>": "a.+.#", "/a/": "%.a.%", "a/%/b": "a..b", "%": "%",
		"50%/a%20b": "50%.a%20b", "a%2Ab/%3E=": "a*b.>=", "a%252A": "a%2A", "%2A/%253E": "%2A.%253E", "$aws/thing": "$aws.thing",
	} {
		assert.Equal(t, name, FromMQTT(topic))
		assert.Equal(t, topic, ToMQTT(name))
	}
	for filter, pattern := range map[string]string{
		"plant/+/heat": "plant.*.heat", "#": ">", "/+/#": "%.*.>", "a/*/>": "a.+.#", "a/%/b%2A": "a.*.*", "a+/#/b#": "*.*.*",
	} {
		assert.Equal(t, pattern, PatternOf(filter))
	}
}

// randomParts returns up to three levels or segments, of awkward pieces.
func randomParts(random *rand.Rand, pieces ...string) []string {
	pieces = append(pieces, "a", "$", "%", "%", "25", "2A", "3E", "%2A", "é")
	parts := make([]string, 1+random.IntN(3))
	for i := range parts {
		for range random.IntN(4) {
			parts[i] += pieces[random.IntN(len(pieces))]
		}
	}
	return parts
}

func checkRoundTrips(t *testing.T, text string) {
	t.Helper()
	if text != "" && !strings.ContainsAny(text, "+#") {
		name := FromMQTT(text)
		require.False(t, name == "" || HasWildcard(name), "topic %q is %q", text, name)
		require.Equal(t, text, ToMQTT(name))
	}
	if text != "" && !HasWildcard(text) {
		topic := ToMQTT(text)
		require.False(t, topic == "" || strings.ContainsAny(topic, "+#"), "name %q is %q", text, topic)
		require.Equal(t, text, FromMQTT(topic))
	}
	require.NoError(t, CheckPattern(PatternOf(text)))
}

func TestTheMappingLosesNothingEitherWay(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		checkRoundTrips(t, strings.Join(randomParts(random, ".", "*", ">"), "/"))
		checkRoundTrips(t, strings.Join(randomParts(random, "/", "*", ">", "+", "#"), "."))
	}
}

func FuzzMapping(f *testing.F) {
	for _, seed := range []string{"plant/7/heat", "a..b*", "%", "/%252A/%3E+"} {
		f.Add(seed)
	}
	f.Fuzz(checkRoundTrips)
}

// filterMatches is section 4.7 of MQTT 5, but for its rule on "$".
func filterMatches(filter, topic []string) bool {
	if len(filter) == 0 || len(topic) == 0 || filter[0] == "#" {
		return len(filter)+len(topic) == 0 || len(filter) > 0 && filter[0] == "#"
	}
	return (filter[0] == "+" || filter[0] == topic[0]) && filterMatches(filter[1:], topic[1:])
}

// A filter that begins with a wildcard also leaves out the topics that begin with "$", which no pattern can.
func TestAFiltersPatternMatchesTheSameTopics(t *testing.T) {
	random, matched := rand.New(rand.NewPCG(3, 4)), map[bool]int{}
	for range 20_000 {
		levels := randomParts(random, ".", "*", ">")
		filter := slices.Concat(levels, []string{"a"})[:1+random.IntN(len(levels)+1)]
		for i := range filter {
			filter[i] = []string{filter[i], filter[i], "+", randomParts(random, ".", "*", ">")[0]}[random.IntN(4)]
		}
		if random.IntN(2) == 0 {
			filter = append(filter, "#")
		}
		topic, pattern := strings.Join(levels, "/"), PatternOf(strings.Join(filter, "/"))
		if topic == "" {
			continue
		}
		want, got := filterMatches(filter, levels), Matches(pattern, FromMQTT(topic))
		unnameable := topic == "%" || slices.ContainsFunc(filter, func(level string) bool { return CheckPattern(segmentOf(level)) != nil })
		if want || !unnameable {
			require.Equal(t, want, got, "filter %q, topic %q", filter, topic)
			matched[want]++
		}
	}
	assert.Greater(t, min(matched[true], matched[false]), 3000)
}

func TestAShortenedPatternMatchesMore(t *testing.T) {
	for size, want := range map[int]string{9: "ab.*.cd.e", 8: "ab.*.>", 6: "ab.*.>", 5: "ab.>", 3: ">"} {
		assert.Equal(t, want, Shorten("ab.*.cd.e", size))
	}
}
