package factory

import (
	"errors"
	"strconv"
	"strings"
)

// Errors to test for with [errors.Is].
var (
	// ErrRegistered refuses a factory name that is taken.
	ErrRegistered = errors.New("factory already registered")
	// ErrNoFactory says that no factory has the name.
	ErrNoFactory = errors.New("no such factory")
	// ErrNoConnection says that no connection has the broker's name and suits the factory.
	ErrNoConnection = errors.New("no such connection")
	// ErrSettings refuses settings that are malformed or ambiguous.
	ErrSettings = errors.New("invalid settings")
)

// SettingsError is a fault at one line of a settings file. It is [ErrSettings].
type SettingsError struct {
	// Line counts from 1.
	Line    int
	Problem string
}

func (e *SettingsError) Error() string {
	return ErrSettings.Error() + ": line " + strconv.Itoa(e.Line) + ": " + e.Problem
}

// Unwrap returns [ErrSettings].
func (e *SettingsError) Unwrap() error { return ErrSettings }

func listOrNone(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ", ")
}
