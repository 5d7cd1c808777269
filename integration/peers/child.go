package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
)

// role is what this program does as its own child. It reads JSON, and answers in JSON.
type role func(ctx context.Context, stdin *json.Decoder, stdout *json.Encoder) error

// roleFor returns nil unless the arguments are those of a child.
func roleFor(args []string) role {
	if len(args) != 1 {
		return nil
	}
	return map[string]role{probeArgument: serveProbe, newcomerArgument: serveNewcomer, memberArgument: serveMember}[args[0]]
}

func childCommand(ctx context.Context, argument string, stderr io.Writer) (*exec.Cmd, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	child := exec.CommandContext(ctx, self, argument)
	child.Stderr = stderr
	return child, nil
}

// probeInChild has a new process take the role that the argument names, and returns its answer.
func (b *bench) probeInChild(ctx context.Context, argument string, request probeRequest) (result probeResult, err error) {
	child, err := childCommand(ctx, argument, b.stderr)
	if err != nil {
		return result, err
	}
	request.OwnConsumers, request.Profile = b.ownConsumers, b.cpuProfile
	input, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	child.Stdin = bytes.NewReader(input)
	output, err := child.Output()
	if err != nil {
		return result, fmt.Errorf("the probe: %w", err)
	}
	err = json.Unmarshal(output, &result)
	b.profiler.parts = append(b.profiler.parts, result.Profiles...)
	return result, err
}
