package topic

import "strings"

// Covers reports whether every name that fits the pattern narrow fits wide too. Both are valid.
func Covers(wide, narrow string) bool {
	if strings.HasSuffix(narrow, anyRest) && (!strings.HasSuffix(wide, anyRest) || strings.Count(wide, separator) > strings.Count(narrow, separator)) {
		return false
	}
	return Matches(wide, narrow)
}

// Widen returns the pattern with its last fixed segment given up: "a.b.c", "a.b.>", "a.>", and at last ">".
func Widen(pattern string) string {
	fixed := strings.TrimSuffix(pattern, separator+anyRest)
	return fixed[:strings.LastIndex(fixed, separator)+1] + anyRest
}
