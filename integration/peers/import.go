package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"time"

	"github.com/restante-mq/restante/storage"
	"github.com/restante-mq/restante/storage/memory"
)

// measureImport compares the CPU time of the command for one long line with that for the same bytes in many.
func (b *bench) measureImport(ctx context.Context, s site) error {
	const lines, size = 100, 30 << 20 // 40 MiB in base64
	long, longErr := exportOf(ctx, 1, size)
	short, shortErr := exportOf(ctx, lines, size/lines)
	if err := errors.Join(longErr, shortErr); err != nil {
		return err
	}
	return b.withCommand(ctx, func(program string) error {
		var medians []float64
		for _, c := range []struct {
			export  []byte
			maxBody string
			refused bool
		}{{short, "64MiB", false}, {long, "64MiB", false}, {long, "4MiB", true}} {
			var took []time.Duration
			for range b.rounds {
				err := s.withDatabase(ctx, func(dsn string) error {
					command := exec.CommandContext(ctx, program, append([]string{"import", "--max-body", c.maxBody}, s.storeFlags(dsn)...)...)
					command.Stdin = bytes.NewReader(c.export)
					output, err := command.CombinedOutput()
					if c.refused && !bytes.Contains(output, []byte("--max-body")) || !c.refused && err != nil {
						return errors.Join(fmt.Errorf("import says %q", output), err)
					}
					took = append(took, command.ProcessState.UserTime()+command.ProcessState.SystemTime())
					return nil
				})
				if err != nil {
					return err
				}
			}
			medians = append(medians, medianOf(took, milliseconds))
		}
		ratio := medians[1] / medians[0]
		b.print("\n## Importing 40 MiB into %s\n\nMilliseconds of the command's CPU time, as medians of %d rounds.\n", s.title, b.rounds)
		b.printTable(0, [][]string{
			{"100 lines", "One line", "One over the limit", "One to 100", "Target", "Met"},
			append([]string{number(medians[0]), number(medians[1]), number(medians[2]), times(ratio)}, atMost(ratio, 2, "x")...),
		})
		return nil
	})
}

func exportOf(ctx context.Context, messages, size int) ([]byte, error) {
	store, err := openStore(ctx, engine{opener: memory.New().Open}, "", storage.Options{MaxBody: storage.MaxBody})
	if err != nil {
		return nil, err
	}
	var export bytes.Buffer
	_, err = store.SendMany(ctx, "large", slices.Repeat([]storage.Message{{Body: bytes.Repeat([]byte{0xff}, size)}}, messages))
	if err == nil {
		_, err = store.Export(ctx, &export, storage.TransferOptions{})
	}
	return export.Bytes(), errors.Join(err, store.Close())
}
