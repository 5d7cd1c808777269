package timetext

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestDurationsAreReadInTheirUsualForms(t *testing.T) {
	for text, want := range map[string]string{
		"7d": "168h", "1w": "168h", "1.5d": "36h", "1w2d3h": "219h", "-1d": "-24h", "+.5s": "500ms", "0": "0s",
		" 2 Weeks\r\n": "336h", "1 day 30 min": "24h30m", "100MS": "100ms", "1H30M": "90m", "5µs": "5us",
		"P1DT12H": "36h", "PT1M": "1m", "pt0.5s": "500ms", "P2W": "336h",
		"00:00:30": "30s", "1.12:00:00": "36h", "23:59:59.25": "23h59m59.25s",
	} {
		got, err := Duration(text)
		require.NoError(t, err, text)
		expected, err := time.ParseDuration(want)
		require.NoError(t, err)
		require.Equal(t, expected, got, text)
	}
	for text, cause := range map[string]string{
		"": "not a duration", "soon": "not a duration", "P": "not a duration", "1x": "not a duration", "--1s": "not a duration",
		"30": "needs its unit", "1h30": "needs its unit", "1,5h": "comma", "1M": "minutes or months",
		"1mo": "vary in length", "1y": "vary in length", "P1M": "vary in length", "P1Y": "vary in length",
		"01:30": "minutes and seconds", "48:00:00": "hours or, as in .NET, days",
		"16000w": "292 years", "15000w15000w": "292 years", "99999999999999999999ns": "292 years",
	} {
		_, err := Duration(text)
		require.ErrorContains(t, err, cause, text)
	}
}

func TestADurationReadsAsGoWritesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64Min(-1<<63+1).Draw(t, "duration"))
		got, err := Duration(want.String())
		require.NoError(t, err)
		require.Equal(t, want, got)
	})
}
