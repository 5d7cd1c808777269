//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

var errNeedsLinux = errors.New("this measurement needs Linux")

type alarm struct{ *os.File }

func newAlarm() (alarm, error) { return alarm{}, errNeedsLinux }

func (alarm) sleepUntil(time.Time) error { return errNeedsLinux }

func shareMemory(string, int) ([]byte, func() error, error) { return nil, nil, errNeedsLinux }

func ownCPUTime() (time.Duration, error) { return 0, errNeedsLinux }
