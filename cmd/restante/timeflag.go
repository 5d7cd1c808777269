package main

import (
	"errors"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/restante-mq/restante/internal/timetext"
)

const timeExamples = "2030-05-17T09:30:00Z, '2030-05-17 09:30' or 2030-05-17"

// timeFlag is a flag for a moment.
type timeFlag time.Time

func (f *timeFlag) Set(text string) error {
	if length, err := timetext.Duration(text); err == nil && length != 0 && !strings.Contains(text, ":") {
		return errors.New("that is a duration, which --delay takes")
	}
	at, err := timetext.Time(text, time.Local)
	*f = timeFlag(at)
	return err
}

func (f *timeFlag) String() string {
	if time.Time(*f).IsZero() {
		return ""
	}
	return time.Time(*f).Format(time.RFC3339Nano)
}

func (f *timeFlag) Type() string { return "time" }

// durationFlag is one of pflag's durations that reads all the spellings of [timetext.Duration].
type durationFlag struct{ pflag.Value }

func (f durationFlag) Set(text string) error {
	length, err := timetext.Duration(text)
	if err != nil {
		return err
	}
	return f.Value.Set(length.String())
}

// widenDuration makes a flag a [durationFlag] if it takes a duration.
func widenDuration(flag *pflag.Flag) {
	if flag.Value.Type() != "duration" {
		return
	}
	flag.Value = durationFlag{flag.Value}
	if flag.DefValue == "0s" { // the help leaves out a default of "0" for any type
		flag.DefValue = "0"
	}
}
