package timetext

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"
)

func TestTimesAreReadInTheirUsualForms(t *testing.T) {
	paris, err := time.LoadLocation("Europe/Paris")
	require.NoError(t, err)
	for text, want := range map[string]string{
		"2030-05-17T09:30:15Z":                                    "2030-05-17T09:30:15Z",
		"2030-05-17t09:30:15.25z":                                 "2030-05-17T09:30:15.25Z",
		"2030-05-17T09:30:15-03:30":                               "2030-05-17T13:00:15Z",
		" 2030-05-17 09:30:15 +0100\n":                            "2030-05-17T08:30:15Z",
		"2030-05-17 09:30+01":                                     "2030-05-17T08:30:00Z",
		"2030-05-17 9:30 utc":                                     "2030-05-17T09:30:00Z",
		"2030-05-17 09:30":                                        "2030-05-17T07:30:00Z",
		"2099-03-04 10:00:00+01:00":                               "2099-03-04T09:00:00Z",
		"2030-05-17 09:30:15.1234567 +01:00":                      "2030-05-17T08:30:15.1234567Z",
		"2030-05-17 09:30:15 +0100 BST":                           "2030-05-17T08:30:15Z",
		"2030-05-17T09:30+01:00[Europe/London]":                   "2030-05-17T08:30:00Z",
		"2030/5/7 9:30:15":                                        "2030-05-07T07:30:15Z",
		"20300517T093015Z":                                        "2030-05-17T09:30:15Z",
		"2030-05-17 09:30pm":                                      "2030-05-17T19:30:00Z",
		"May 17, 2030, 12:30\u202fAM UTC":                         "2030-05-17T00:30:00Z",
		"17 September 2030":                                       "2030-09-16T22:00:00Z",
		"17-May-2030 09:30":                                       "2030-05-17T07:30:00Z",
		"Fri, 17 May 2030 09:30:15 GMT":                           "2030-05-17T09:30:15Z",
		"Tue May  7 09:30:15 UTC 2030":                            "2030-05-07T09:30:15Z",
		"Fri May 17 2030 09:30:15 GMT+0100 (British Summer Time)": "2030-05-17T08:30:15Z",
		"2030-01-17":                                              "2030-01-16T23:00:00Z",
		"2030-03-31 03:00":                                        "2030-03-31T01:00:00Z",
		"2030-10-27 02:30+01:00":                                  "2030-10-27T01:30:00Z",
	} {
		got, err := Time(text, paris)
		require.NoError(t, err, text)
		require.Equal(t, want, got.UTC().Format(time.RFC3339Nano), text)
	}
	for text, cause := range map[string]string{
		"":                              "not a time",
		"tomorrow":                      "not a time",
		"1905240600":                    "a number alone",
		"90m":                           "a duration",
		"05/06/2030":                    "either order",
		"09:30":                         "needs its date",
		"2030-05-17 09:30 CST":          "several zones",
		"2030-05-17 13:30pm":            "hour out of range",
		"1905240600.5":                  "a number alone",
		"17.05.2030":                    "either order",
		"17 Mai 2030":                   "month is not known",
		"Mon, 17 May 2030 09:30:00 GMT": "is a Friday",
		"2030-05-17 09:30 +25:00":       "out of range",
		"2030-02-30":                    "day out of range",
		"2030-05-17 25:00":              "hour out of range",
		"2030-03-31 02:30":              "skip that time",
		"2030-10-27 02:30":              "give 2030-10-27T02:30:00+02:00 or 2030-10-27T02:30:00+01:00",
	} {
		_, err := Time(text, paris)
		require.ErrorContains(t, err, cause, text)
	}
}

func TestATimeNeedsAZoneWhereNoneIsLocal(t *testing.T) {
	_, err := Time("2030-05-17 09:30", nil)
	require.ErrorContains(t, err, "without a zone")
}
