package main

import (
	"encoding/json"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	workerArg = "worker" // the argument that makes this program a worker

	maxMemory = 128 << 20 // of a worker
	maxOutput = 64 << 10  // of one run

	exitOutOfMemory = 86
)

var errTooMuchOutput = fmt.Errorf("stopped: the code printed more than %d KiB", maxOutput>>10)

// A request asks a worker to keep Text as a file if File is set, and otherwise
// to run it.
type request struct {
	Language, File, Text string
}

// A reply is what the code printed and, if it failed, why.
type reply struct {
	Output, Failure string
}

// work is the main function of a worker, the child process that holds one
// session. It answers each line of JSON on its input with one on its output.
//
// The code cannot run in the server itself: a deep JSON.parse overflows the Go
// stack, which ends a process, and goja's built-ins ignore interrupts.
func work() error {
	confined, err := enterConfinement()
	if err != nil {
		return err
	}
	js, err := newJavaScript()
	if err != nil {
		return err
	}

	// Keep reading while code runs. However the server ends, the system closes
	// this pipe, so a worker never outlives it.
	requests := make(chan request, 1)
	go func() {
		for in := json.NewDecoder(os.Stdin); ; {
			var req request
			if in.Decode(&req) != nil {
				os.Exit(1)
			}
			requests <- req
		}
	}()

	debug.SetMemoryLimit(maxMemory * 3 / 4) // so that garbage does not count
	for replies := json.NewEncoder(os.Stdout); ; {
		req := <-requests
		var out output
		err := watchMemory(func() error {
			switch {
			case req.File != "" && confined:
				if err := saveFile(req.File, req.Text); err != nil {
					return err
				}
				fallthrough
			case req.File != "":
				return js.addFile(req.File, req.Text)
			case req.Language == "javascript":
				return js.run(req.Text, &out)
			case confined:
				return interpret(req.Language, req.Text, &out)
			}
			return fmt.Errorf("%s runs only under bubblewrap", req.Language)
		})
		rep := reply{Output: string(out.text)}
		if out.full {
			err = errTooMuchOutput
		}
		if err != nil {
			rep.Failure = fmt.Sprintf("%.2000s", err)
		}
		if err := replies.Encode(rep); err != nil {
			return err
		}
	}
}

// watchMemory calls f, and ends the process if it grows past maxMemory.
func watchMemory(f func() error) error {
	done := make(chan error)
	go func() { done <- f() }()
	defer checkMemory()
	for tick := time.Tick(5 * time.Millisecond); ; checkMemory() {
		select {
		case err := <-done:
			return err
		case <-tick:
		}
	}
}

func checkMemory() {
	m := []metrics.Sample{
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/stacks:bytes"},
	}
	metrics.Read(m)
	if m[0].Value.Uint64()+m[1].Value.Uint64() > maxMemory {
		os.Exit(exitOutOfMemory)
	}
}

// An output keeps the first maxOutput bytes that a run prints.
type output struct {
	text []byte
	full bool
	stop func() // ends the run
}

func (o *output) Write(p []byte) (int, error) {
	n := min(len(p), maxOutput-len(o.text))
	o.text = append(o.text, p[:n]...)
	if n < len(p) {
		o.full = true
		o.stop()
	}
	return len(p), nil
}
