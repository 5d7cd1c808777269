package main

import (
	"bytes"
	"errors"
	"os"
	"runtime/pprof"

	"github.com/google/pprof/profile"
)

// profiler joins the CPU profiles of timed parts, and so leaves out the peers
// and the filling of backlogs. Without a path it does nothing.
type profiler struct {
	path  string
	parts [][]byte
	err   error
}

func (p *profiler) start() (stop func()) {
	if p.path == "" {
		return func() {}
	}
	var part bytes.Buffer
	p.err = errors.Join(p.err, pprof.StartCPUProfile(&part))
	return func() {
		pprof.StopCPUProfile()
		p.parts = append(p.parts, part.Bytes())
	}
}

func (p *profiler) write() error {
	if p.err != nil || len(p.parts) == 0 {
		return p.err
	}
	profiles := make([]*profile.Profile, len(p.parts))
	for i, part := range p.parts {
		var err error
		if profiles[i], err = profile.ParseData(part); err != nil {
			return err
		}
	}
	merged, err := profile.Merge(profiles)
	if err != nil {
		return err
	}
	file, err := os.Create(p.path)
	if err != nil {
		return err
	}
	return errors.Join(merged.Write(file), file.Close())
}
