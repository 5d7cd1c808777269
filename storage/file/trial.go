package file

import (
	"context"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// trialName begins with a dot, so a folder that a crash leaves it in still opens.
const trialName = ".trial"

// TryWrite syncs a file of its own and removes it, since opening Pebble to write would change the store's.
func (d fileDriver) TryWrite(context.Context) error {
	f := d.folder
	if err := f.checkFree(leftBySends, 0); err != nil {
		return err
	}
	path := f.fs.PathJoin(f.path, trialName)
	file, err := f.fs.Create(path, vfs.WriteCategoryUnspecified)
	if err == nil {
		_, err = file.Write(make([]byte, 4<<10))
		err = errors.Join(err, file.Sync(), file.Close(), f.fs.Remove(path))
	}
	if err != nil {
		return fmt.Errorf("writing to the folder %s: %w", f.path, err)
	}
	return nil
}
