package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"sync"
)

// A child is the server's end of a worker.
type child struct {
	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *bufio.Scanner
	kill     func() // returns once the process is gone
}

func startChild(command []string) (*child, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = []string{} // the server's may hold secrets
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &child{cmd: cmd, requests: json.NewEncoder(stdin), replies: bufio.NewScanner(stdout)}
	c.replies.Buffer(nil, 8*maxOutput) // JSON spends up to six bytes on one
	c.kill = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // it may have ended by itself
		_ = cmd.Wait()         // call reads the exit status
	})
	return c, nil
}

// call sends a request and waits for the reply, until ctx ends.
// After an error the worker is gone.
func (c *child) call(ctx context.Context, req request) (reply, error) {
	spare := context.AfterFunc(ctx, c.kill)
	var rep reply
	answered := c.requests.Encode(req) == nil && c.replies.Scan() && json.Unmarshal(c.replies.Bytes(), &rep) == nil
	if spare() && answered {
		return rep, nil
	}
	c.kill()
	switch {
	case ctx.Err() != nil:
		return reply{}, context.Cause(ctx)
	case c.cmd.ProcessState.ExitCode() == exitOutOfMemory:
		return reply{}, fmt.Errorf("the code used more than %d MiB of memory", maxMemory>>20)
	}
	return reply{}, errors.New("the session's process ended")
}
