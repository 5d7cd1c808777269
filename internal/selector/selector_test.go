package selector_test

import (
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/restante-mq/restante/internal/selector"
)

func parcel() *selector.Message {
	return &selector.Message{
		ID: "p-1", Topic: "post.in", Key: "van 7", Priority: 6, Timestamp: time.UnixMilli(1700000000123),
		Headers: map[string]string{
			"city": "Zürich", "count": "12", "few": "9", "weight": "2.5", "padded": " 007 ", "big": "9007199254740993", "cold": "-3",
			"fragile": "True", "signed": "false", "note": "it's 5%_off", "empty": "", "word": "inf", "größe": "L", "$a_1": "x",
			"content-type": "text/plain", "type": "parcel", "correlation-id": "c9", "reply-to": "/queue/back", "in": "yes",
		},
	}
}

// conditions has selectors by their value for a parcel.
var conditions = map[string][]string{
	"true": {
		`city = 'Zürich'`, `'Zürich' = city`, `city <> 'zürich'`, `note = 'it''s 5%_off'`, `empty = ''`, `größe = 'L'`, `$a_1 = 'x'`,
		`"content-type" = 'text/plain'`, `"in" = 'yes'`, "\uFEFF city\r\n=\t'Zürich' ", "/* a */ count -- b\n = 12", `count --1 = 13`,
		`count = 12`, `count = 12.0`, `count = '12'`, `count > few`, `weight > 2`, `weight = 2.5f`, `padded = 7`, `cold < 0`, `city <> 5`,
		`big = 9007199254740993`, `big > 9007199254740992`, `count = 014`, `count = 0xC`, `count = 0XcL`, `count = 12l`, `count = 0b1100`,
		`count = 1.2E1`, `count = 120e-1`, `count = 12.`, `count = .12e+2`, `count = 12D`, `count < 1_000`, `0xE+1 = 15`, `0x1p2 = 4`,
		`count > -9223372036854775808`, `count + few * 2 = 30`, `(count + few) * 2 = 42`, `count - few - 1 = 2`, `count-1 = 11`, `few / 2 = 4.5`,
		`count % 5 = 2`, `weight % 2 = .5`, `-cold = +3`, `- -count = 12`, `count / 0 > 1e300`, `weight * 2 = 5`,
		`count BETWEEN 12 AND 13`, `count between few and 12 and fragile`, `count NOT BETWEEN 1 AND 11`, `count NOT BETWEEN none AND 11`,
		`city IN ('Bern', 'Zürich')`, `city Not In ('Bern')`, `count IN (-1, 12)`,
		`city LIKE 'Z_rich'`, `city like '%'`, `empty LIKE '%'`, `note LIKE '%5!%!_o%' ESCAPE '!'`, `city NOT LIKE 'Z.*'`, `note LIKE '%5%_off' ESCAPE 'é'`,
		`none IS NULL`, `empty is not null`, `City IS NULL`, `none + 1 IS NULL`,
		`TRUE`, `fragile`, `fragile = TRUE`, `signed = false`, `true = fragile`, `NOT signed`, `NOT city = 'Bern'`, `(count > 1) = fragile`,
		`none = 1 OR TRUE`, `TRUE OR none = 1`, `TRUE OR TRUE AND FALSE`, `NOT NOT fragile`,
		`JMSPriority = 6`, `JMSTimestamp = 1700000000123`, `JMSMessageID = 'p-1'`, `JMSXGroupID LIKE 'van%'`, `JMSType = 'parcel'`,
		`JMSCorrelationID = 'c9'`, `JMSReplyTo = '/queue/back'`, `JMSDeliveryMode = 'PERSISTENT'`, `JMSDestination = 'topic://post.in'`,
	},
	"false": {
		`city = 'Bern'`, `count = '12.0'`, `padded = '7'`, `city = 5`, `city > 5`, `city < 5`, `word > 5`, `empty = 0`, `count < few`, `count <> 12`,
		`big = 9007199254740992`, `count % 0 = 0`, `count BETWEEN 13 AND 11`, `count BETWEEN none AND 11`, `city NOT BETWEEN 1 AND 2`,
		`city IN ('Bern')`, `city LIKE 'Z__rich'`, `city LIKE ''`, `city LIKE 'Z!_rich' ESCAPE '!'`, `empty LIKE '_'`, `empty IS NULL`,
		`FALSE`, `signed`, `city`, `none = 1 AND FALSE`, `FALSE AND none = 1`, `NOT TRUE AND FALSE`, `(TRUE OR TRUE) AND FALSE`,
	},
	"unknown": {
		`none`, `none = 'a'`, `'a' = none`, `none <> 'a'`, `none = none`, `count > none`, `none + 1 = 1`, `city * 2 = 1`, `-none < 0`,
		`none IN ('a')`, `none NOT IN ('a')`, `none LIKE '%'`, `none NOT LIKE 'a'`, `none BETWEEN 1 AND 2`, `none NOT BETWEEN 1 AND 2`,
		`none = 1 AND TRUE`, `TRUE AND none = 1`, `none = 1 OR FALSE`, `FALSE OR none = 1`, `NOT none`,
	},
}

func matches(t require.TestingT, text string, m *selector.Message) bool {
	s, err := selector.Parse(text)
	require.NoError(t, err, text)
	return s.Match(m)
}

func TestConditionsAreTrueFalseOrUnknown(t *testing.T) {
	for value, texts := range conditions {
		for _, text := range texts {
			assert.Equal(t, value == "true", matches(t, text, parcel()), text)
			assert.Equal(t, value == "false", matches(t, "NOT ("+text+")", parcel()), "NOT (%s)", text)
		}
	}
	assert.True(t, matches(t, `JMSDeliveryMode = 'NON_PERSISTENT' AND JMSXGroupID IS NULL AND JMSType IS NULL`, &selector.Message{NonPersistent: true}))
}

func TestABlankSelectorMatchesEverything(t *testing.T) {
	for _, text := range []string{"", " \r\n"} {
		s, err := selector.Parse(text)
		require.NoError(t, err)
		assert.Nil(t, s)
		assert.True(t, s.Match(parcel()))
		assert.Empty(t, s.String())
	}
}

var mistakes = map[string]string{
	`a =`:                     "character 4: expected a name or a value, but it ends there",
	`é = 1 ADN b = 2`:         `character 7: expected an operator or the end, but found "ADN"`,
	`a = 'b`:                  "character 5: this quote is never closed",
	`a != 1`:                  "character 3: write <> for !=",
	`a == 1`:                  "character 4: expected a name or a value",
	`a.b = 1`:                 "character 2: '.' has no meaning",
	`(a = 1`:                  "character 7: expected )",
	`1 + 2`:                   "character 1: expected a condition, but found a number",
	`a AND 'b'`:               "character 7: expected a condition, but found text",
	`a > 'b'`:                 "character 5: expected a number, but found text",
	`a + 'b' = 'c'`:           "character 5: expected a number, but found text",
	`TRUE = 1`:                "character 8: expected a condition, but found a number",
	`JMSDeliveryMode = 2`:     "character 19: expected text, but found a number",
	`content-type = 'a'`:      "character 1: expected text, but found a subtraction; put a name that has a hyphen in double quotes",
	`a = NULL`:                "character 5: NULL goes only in IS NULL",
	`a IS 1`:                  "character 6: expected NULL",
	`a NOT NULL`:              "character 7: expected BETWEEN, IN or LIKE",
	`a IN ()`:                 "character 7: expected a name or a value",
	`a IN (b)`:                "character 7: the list of an IN holds only literals",
	`a LIKE b`:                "character 8: expected text in single quotes",
	`a LIKE 'b' ESCAPE 'cd'`:  "character 19: ESCAPE takes one character",
	`a BETWEEN 1 OR 2`:        "character 13: expected AND",
	`a = 09`:                  `character 5: "09" is not a number`,
	`a = 9223372036854775808`: "does not fit in 64 bits",
	`a = 1e999`:               "does not fit in 64 bits",
	`JMSRedelivered`:          "JMSRedelivered is not known until a message is stored",
	`XPATH '/a'`:              `"XPATH" is not supported`,
	`REGEX('a', b)`:           `"REGEX" is not supported`,
	"a = '\xff'":              "is not UTF-8",
}

func TestAMistakeIsExplained(t *testing.T) {
	for text, explanation := range mistakes {
		_, err := selector.Parse(text)
		assert.ErrorContains(t, err, explanation, text)
	}
}

func TestLimitsAreExact(t *testing.T) {
	for limit, text := range map[int]func(n int) string{
		selector.MaxSize:  func(n int) string { return "fragile" + strings.Repeat(" ", n-len("fragile")) },
		selector.MaxDepth: func(n int) string { return strings.Repeat("(", n) + "fragile" + strings.Repeat(")", n) },
		selector.MaxLike:  func(n int) string { return "city NOT LIKE '" + strings.Repeat("é", n) + "'" },
	} {
		assert.True(t, matches(t, text(limit), parcel()))
		_, err := selector.Parse(text(limit + 1))
		require.Error(t, err, limit)
	}
	for _, prefix := range []string{"NOT ", "-", "("} {
		_, err := selector.Parse(strings.Repeat(prefix, 1000) + "a")
		require.ErrorContains(t, err, "nests more than 64 deep")
	}
	assert.True(t, matches(t, strings.Repeat("(a = 1) OR ", 300)+"fragile", parcel()), "a long chain is not deep")
}

func TestLikeAgreesWithARegularExpression(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// The common beginning takes the match across the words of its state.
		beginning := strings.Repeat("a", rapid.SampledFrom([]int{0, 60, 124, selector.MaxLike - 8}).Draw(t, "beginning"))
		pattern := beginning + rapid.StringOfN(rapid.RuneFrom([]rune("aé%_")), 0, 8, -1).Draw(t, "pattern")
		text := beginning + rapid.StringOfN(rapid.RuneFrom([]rune("aé\n")), 0, 8, -1).Draw(t, "text")
		wanted := regexp.MustCompile("(?s)^" + strings.NewReplacer("%", ".*", "_", ".").Replace(pattern) + "$").MatchString(text)
		require.Equal(t, wanted, matches(t, "a LIKE '"+pattern+"'", &selector.Message{Headers: map[string]string{"a": text}}))
	})
}

func TestAMatchAllocatesNothing(t *testing.T) {
	s, err := selector.Parse(`city LIKE '%r_c%' AND weight * 2 < count AND city <> 1 AND JMSType IN ('a', 'parcel') AND fragile`)
	require.NoError(t, err)
	headers, matched := parcel().Headers, false
	assert.Zero(t, testing.AllocsPerRun(10, func() { matched = s.Match(&selector.Message{Headers: headers}) }))
	assert.True(t, matched)
}

func FuzzParse(f *testing.F) {
	for _, texts := range conditions {
		for _, text := range texts {
			f.Add(text, "12")
		}
	}
	for text := range mistakes {
		f.Add(text, "")
	}
	f.Fuzz(func(t *testing.T, text, header string) {
		s, err := selector.Parse(text)
		if s == nil {
			return
		}
		require.NoError(t, err)
		require.Equal(t, text, s.String())
		m := parcel()
		m.Headers["count"] = header
		if opposite, err := selector.Parse("NOT (" + text + ")"); err == nil {
			require.False(t, s.Match(m) && opposite.Match(m))
		}
	})
}
