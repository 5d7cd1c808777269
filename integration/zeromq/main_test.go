//go:build unix

package zeromq

import (
	"context"
	"errors"
	"log"
	"os"
	"testing"

	"github.com/restante-mq/restante/integration/testserver"
)

// program is the command, built once.
var program string

func TestMain(m *testing.M) {
	folder, err := os.MkdirTemp("", "restante-zeromq-")
	if err != nil {
		log.Fatal(err)
	}
	if program, err = testserver.BuildCommand(context.Background(), folder); err == nil {
		testserver.Main(m)
	}
	if err := errors.Join(err, os.RemoveAll(folder)); err != nil {
		log.Fatal(err)
	}
}
