package main

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// enterConfinement reports whether this worker is the first process of a
// namespace that bubblewrap made. If so, it puts the worker's memory and open
// files out of reach of the programs that it starts.
func enterConfinement() (confined bool, err error) {
	if os.Getpid() != 1 {
		return false, nil
	}
	// bwrap passes on any descriptor that the server itself inherited.
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return false, err
	}
	for _, entry := range open {
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
	return true, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
}

// endLeftovers kills and reaps every other process in a confined worker's
// namespace, so that nothing runs between calls.
func endLeftovers() {
	if os.Getpid() != 1 {
		return // anywhere else, -1 means all of the user's processes
	}
	_ = unix.Kill(-1, unix.SIGKILL) // fails if there are none
	for {
		if _, err := unix.Wait4(-1, nil, 0, nil); err == unix.ECHILD {
			return
		}
	}
}
