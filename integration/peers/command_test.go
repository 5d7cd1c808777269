package main

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/restante-mq/restante/integration/testserver"
)

func TestMeasurementsOfTheCommand(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("idle reads /proc")
	}
	tables := peers(t, "-measure idle,import -engines sqlite -pile 1000 -minute 100ms -command", testserver.BuildRestante(t).Program)
	assert.Regexp(t, `(?s)Beside 10 queues.*≤ 2%.*One over the limit.*≤ 2x`, tables)
}
