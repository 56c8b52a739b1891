package main

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		if _, err := exec.LookPath(name); err != nil {
			t.Skipf("%s is not installed", name)
		}
	}
}

func confined(t *testing.T, flags ...string) *client {
	t.Helper()
	need(t, "bwrap", "prlimit", "/usr/bin/python3", "node")
	return startSite(t, append(flags, "-bubblewrap")...).as(t, 0)
}

func (c *client) wantRun(language, code, want string) {
	c.t.Helper()
	c.want("exec_code", args{"language": language, "code": code}, want)
}

func descendants(pid int) (pids []int) {
	for _, child := range children(pid) {
		pids = append(append(pids, child), descendants(child)...)
	}
	return pids
}

func TestLanguages(t *testing.T) {
	c := confined(t) // under the built-in policy
	c.wantJS("1+1", "2")
	c.wantRun("python", "open('kept', 'w').write('é'); print(6 * 7)", "42")
	c.wantRun("node", "console.log(require('fs').readFileSync('kept', 'utf8'))", "é")
	c.wantRun("node", "-1; console.log(2)", "2")
	c.wantRun("python", "import multiprocessing; print(multiprocessing.Pool(1).apply(abs, [-3]))", "3")
	c.wantRun("bash", "cat kept; echo ' failed' >&2; exit 3", "error: é failed\nexit status 3")
	c.want("exec_code", args{"language": "bash", "code": "ls", "session": "other"}, "(no output)")
}

func TestNodeOutsideUsr(t *testing.T) {
	need(t, "bwrap", "prlimit")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "node"), []byte("#!/bin/sh\necho elsewhere"), 0o700))
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	startSite(t, "-bubblewrap").as(t, 0).wantRun("node", "console.log(1)", "elsewhere")
}

func TestConfinement(t *testing.T) {
	t.Setenv("SERVER_SECRET", "x")
	hostFile := writeFile(t, "x")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	port := listener.Addr().(*net.TCPAddr).Port

	c := confined(t, "-policy", writeFile(t, openPolicy))
	c.want("upload_file", args{"name": "lib.py", "content": "n = 5"}, "Saved lib.py.")
	c.wantJS(`files["lib.py"]`, "n = 5")
	for _, step := range [][3]string{
		{"python", "import lib; print(lib.n)", "5"},
		{"python", fmt.Sprintf("import socket; socket.create_connection(('127.0.0.1', %d))", port), "error: *Connection refused*"},
		{"bash", "cat " + hostFile, "error: *No such file*"},
		{"bash", "echo ${SERVER_SECRET-unset}", "unset"},
		{"bash", "for d in / /usr /etc /opt /dev /dev/shm /tmp /work; do [ -w $d ] && echo $d; done", "/dev/shm\n/tmp\n/work"},
		{"bash", "readlink -v /proc/1/fd/1", "error: *Permission denied*"},
		{"bash", "ulimit -u; ulimit -n", "64\n256"},
		{"bash", "head -c 70M /dev/zero > big; rm big", "*No space left*"},
		{"python", "bytearray(600 << 20)", "error: *MemoryError*"},
		{"bash", "yes", "error: y\n*\nstopped: the code printed more than 64 KiB"},
		{"bash", "setsid sleep 999 & echo started", "started"},
		{"bash", "all=(/proc/[0-9]*); echo ${#all[@]}", "2"}, // the worker and this shell
	} {
		c.wantRun(step[0], step[1], step[2])
	}
	c.wantJS("new ArrayBuffer(2 ** 28)", "error: *more than 128 MiB*")
	c.wantRun("bash", "ls", "(no output)")
}

func TestInheritedFilesStayOutside(t *testing.T) {
	need(t, "bwrap", "prlimit")
	file, err := os.Open(writeFile(t, "x"))
	must(t, err)
	defer file.Close()
	cmd := program(t, "-bubblewrap")
	cmd.ExtraFiles = []*os.File{20: file} // descriptor 23
	connect(t, &mcp.CommandTransport{Command: cmd}, "", nil).wantRun("bash", "cat <&23", "error: *Bad file descriptor*")
}

func TestConfinedTimeout(t *testing.T) {
	confined(t, "-timeout", "300ms").wantRun("bash", "trap '' TERM; sleep 999", "error: *more than 300ms*")
}

func TestBrokenBubblewrapIsAnError(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "bwrap"), []byte("#!/bin/sh\necho no namespaces >&2; exit 1"), 0o700))
	t.Setenv("PATH", dir)
	_, _, err := bubblewrap(t.Context(), "sandbox", slog.Default())
	if err == nil || !strings.Contains(err.Error(), "no namespaces") {
		t.Errorf("got %v, want bwrap's complaint", err)
	}
}

func TestUnconfinedWorkerRunsOnlyJavaScript(t *testing.T) {
	c, err := startChild(program(t, workerArg).Args)
	must(t, err)
	defer c.kill()
	rep, err := c.call(t.Context(), request{Language: "bash", Text: "echo ran"})
	if want := (reply{Failure: "bash runs only under bubblewrap"}); err != nil || rep != want {
		t.Errorf("got %+v, %v; want %+v", rep, err, want)
	}
}

func TestChildrenEndWithTheServer(t *testing.T) {
	for _, tt := range []struct {
		language, code string
		flags          []string
		processes      int // of an idle session and a busy one
	}{
		{"javascript", "for (;;) {}", nil, 2},
		{"bash", "setsid sleep 999 & wait", []string{"-bubblewrap"}, 6},
	} {
		for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
			t.Run(tt.language+"/"+signal.String(), func(t *testing.T) {
				if tt.flags != nil {
					need(t, "bwrap", "prlimit")
				}
				cmd := program(t, append(tt.flags, "-timeout", "1h")...)
				c := connect(t, &mcp.CommandTransport{Command: cmd}, "", nil)
				c.want("exec_code", args{"code": "1", "session": "idle"}, "1")
				c.wantJS("1", "1")
				go c.call(context.Background(), "exec_code", args{"language": tt.language, "code": tt.code})
				var pids []int
				eventually(t, "the code runs", func() bool {
					pids = descendants(cmd.Process.Pid)
					return len(pids) == tt.processes && (tt.flags != nil || running(pids))
				})

				must(t, cmd.Process.Signal(signal))
				for _, pid := range append(pids, cmd.Process.Pid) {
					eventually(t, fmt.Sprint("process ", pid, " ends"), func() bool {
						state, _ := processState(pid)
						return state == "" || state == "Z"
					})
				}
			})
		}
	}
}

// running reports whether a thread of one of the processes is on a processor.
func running(pids []int) bool {
	for _, pid := range pids {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		for _, path := range threads {
			if stat, _ := os.ReadFile(path); strings.Contains(string(stat), ") R ") {
				return true
			}
		}
	}
	return false
}
