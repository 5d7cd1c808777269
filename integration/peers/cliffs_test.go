package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestHeldTransactions(t *testing.T) {
	t.Parallel()
	for args, want := range map[string][]string{
		"-engines postgres -holds snapshot -loads through,mixed": {`A snapshot +\| Through`, `A snapshot +\| Priorities.*`},
		"-engines mariadb -holds writer -loads lone,keys":        {`A writing transaction +\| A lone.*`, `A writing transaction +\| Over 1,000 keys`},
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			tables := peers(t, "-measure held -minutes 2 -minute 30ms "+args)
			for _, row := range want {
				assert.Regexp(t, row+` +\| In the last period .* ≥ 0.7x`, tables)
				assert.Regexp(t, row+` +\| In a new process .* ≥ 0.7x`, tables)
			}
		})
	}
}

func TestCountsAndPurge(t *testing.T) {
	t.Parallel()
	tables := peers(t, "-measure counts,purge -engines sqlite -counted 1230 -pile 1010")
	assert.Regexp(t, `(?s)Counts on.*\| +123 \| +123 \|.*\| +1,230 \| +1,230 \|.* ≤ 2x`, tables)
	assert.Regexp(t, `(?s)Purge on.*\| +101 \|.*\| +1,010 \|.* ≤ 11x`, tables)
}
