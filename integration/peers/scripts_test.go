package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestScripts(t *testing.T) {
	assert.Regexp(t, `\| Adopt +\| +[\d.,]+ \| +[\d.]+ \| +≤ 50 ms`, peers(t, "-measure scripts -pile 1000 -subscriptions 20"))
}
