//go:build unix

package main

import (
	"os/exec"
	"syscall"
)

// inGroup gives cmd a process group, and returns a function that kills what is
// left in it. Under a launcher such as npx, the server is a grandchild.
func inGroup(cmd *exec.Cmd) (killRest func()) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func() {
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // fails if nothing is left
		}
	}
}
