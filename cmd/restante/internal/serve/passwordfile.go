package serve

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/restante-mq/restante/internal/settingsfile"
	"github.com/restante-mq/restante/internal/textfile"
)

// loadPasswordFile returns the hashes, by name, of the file in serve.passwordFile. It returns nil only if that key is absent.
func loadPasswordFile(folder string, node *settingsfile.Node) (map[string]*passwordHash, error) {
	path, err := settingsfile.Text(node, "serve.passwordFile")
	switch {
	case err != nil || node == nil:
		return nil, err
	case path == "": // taking that for no file would let anyone in
		return nil, settingsfile.FaultAt(node, "serve.passwordFile must be the path of a file")
	case !filepath.IsAbs(path):
		path = filepath.Join(folder, path)
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, settingsfile.FaultAt(node, "serve.passwordFile: %v", err)
	}
	hashes := map[string]*passwordHash{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		if err := addPasswordLine(hashes, strings.TrimSpace(line)); err != nil {
			return nil, fmt.Errorf("%s, line %d: %w", path, i+1, err)
		}
	}
	return hashes, nil
}

func addPasswordLine(hashes map[string]*passwordHash, line string) (err error) {
	name, hash, _ := strings.Cut(line, ":")
	name, hash = strings.TrimSpace(name), strings.TrimSpace(hash)
	switch {
	case line == "" || line[0] == '#':
		return nil
	case name == "" || hash == "":
		return errors.New("a line must be NAME:HASH")
	case hashes[name] != nil:
		return fmt.Errorf("there is already a user named %q", name)
	case hash[0] != '$':
		return errors.New("the password is not hashed; mosquitto_passwd -U hashes a file of plain ones")
	}
	if hashes[name], err = parseHash(hash); err != nil {
		return fmt.Errorf("the hash %w", err)
	}
	return nil
}
