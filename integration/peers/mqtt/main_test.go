package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEveryHookRuns(t *testing.T) {
	var table strings.Builder
	require.NoError(t, compare(t.Context(), settings{rounds: 1, publishers: 2, size: 10, duration: 20 * time.Millisecond}, &table, io.Discard))
	for _, hook := range allHooks() {
		assert.Contains(t, table.String(), "| "+hook.title+" | ")
	}
}
