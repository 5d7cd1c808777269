package serve

import (
	"crypto/pbkdf2"
	"crypto/sha512"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/crypto/bcrypt"
)

// maxIterations keeps the check of one password within a few seconds.
const maxIterations = 5_000_000

// passwordHash is a hash as it is written, and the way to check a password against it.
type passwordHash struct {
	text    string
	matches matcher
}

type matcher func(password []byte) bool

// parseHash reads a hash of bcrypt or of mosquitto_passwd. An error follows the hash's name, and does not quote it.
func parseHash(text string) (*passwordHash, error) {
	matches, err := matcherOf(text)
	if err != nil {
		return nil, err
	}
	return &passwordHash{text: text, matches: matches}, nil
}

func matcherOf(text string) (matcher, error) {
	if _, err := bcrypt.Cost([]byte(text)); err == nil && len(text) == 60 && strings.HasPrefix(text, "$2") {
		return func(password []byte) bool { return bcrypt.CompareHashAndPassword([]byte(text), password) == nil }, nil
	}
	switch parts := strings.Split(text, "$"); {
	case strings.HasPrefix(text, "$6$") && len(parts) == 4:
		return mosquittoHash(parts[2], parts[3], func(password, salt []byte) ([]byte, error) {
			sum := sha512.Sum512(slices.Concat(password, salt))
			return sum[:], nil
		})
	case strings.HasPrefix(text, "$7$") && len(parts) == 5:
		iterations, err := strconv.Atoi(parts[2])
		if err != nil || iterations < 1 || iterations > maxIterations {
			return nil, fmt.Errorf("must have from 1 to %d iterations", maxIterations)
		}
		return mosquittoHash(parts[3], parts[4], func(password, salt []byte) ([]byte, error) {
			return pbkdf2.Key(sha512.New, string(password), salt, iterations, sha512.Size)
		})
	case strings.HasPrefix(text, "$argon2"):
		return nil, errors.New("is an Argon2 hash, which is not supported; make another with mosquitto_passwd -H sha512-pbkdf2")
	}
	return nil, errors.New("is not a bcrypt hash, which has 60 characters and begins with $2, or one of Mosquitto's, which begins with $6$ or $7$")
}

func mosquittoHash(saltText, sumText string, derive func(password, salt []byte) ([]byte, error)) (matcher, error) {
	salt, saltErr := base64.StdEncoding.DecodeString(saltText)
	want, sumErr := base64.StdEncoding.DecodeString(sumText)
	if saltErr != nil || sumErr != nil || len(want) != sha512.Size {
		return nil, errors.New("is cut short, or is not from mosquitto_passwd; the $6$ of /etc/shadow is another kind")
	}
	return func(password []byte) bool {
		got, err := derive(password, salt)
		return err == nil && subtle.ConstantTimeCompare(got, want) == 1
	}, nil
}
