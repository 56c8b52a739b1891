package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"
)

// confinement is what bwrap gives a worker: namespaces of its own, so no
// network; the system's programs, read-only; and small folders in memory that
// vanish with it.
var confinement = strings.Fields(`
	--unshare-all --unshare-user --disable-userns --uid 65534 --gid 65534 --cap-drop ALL
	--as-pid-1 --die-with-parent --new-session --hostname sandbox
	--clearenv --setenv PATH /opt:/usr/local/bin:/usr/bin:/bin --setenv HOME /work --setenv LANG C.UTF-8
	--ro-bind /usr /usr --ro-bind-try /bin /bin --ro-bind-try /lib /lib --ro-bind-try /lib64 /lib64
	--ro-bind-try /etc/alternatives /etc/alternatives --ro-bind-try /etc/ld.so.cache /etc/ld.so.cache
	--proc /proc --remount-ro /proc --dev /dev --size 16777216 --tmpfs /dev/shm --remount-ro /dev
	--size 67108864 --tmpfs /work --size 16777216 --tmpfs /tmp --chdir /work`)

// rlimits is the command that starts an interpreter under its resource limits.
var rlimits = strings.Fields("prlimit --data=536870912 --nproc=64 --nofile=256 --core=0 --")

// interpreters holds each language's command, which takes the code last.
var interpreters = map[string][]string{
	"bash":   {"bash", "-c", "--"},
	"node":   {"node", "-e"},
	"python": {"python3", "-u", "-c"},
}

// bubblewrap returns the command that runs the program self as a confined
// worker, and the languages whose interpreters start there.
func bubblewrap(ctx context.Context, self string, log *slog.Logger) (command, languages []string, err error) {
	bwrap, err := exec.LookPath("bwrap")
	if err != nil {
		return nil, nil, fmt.Errorf("install bubblewrap, which needs Linux: %w", err)
	}
	command = slices.Concat([]string{bwrap}, confinement, []string{"--ro-bind", self, "/opt/sandbox"})
	if node, err := exec.LookPath("node"); err == nil {
		command = append(command, "--ro-bind", node, "/opt/node") // often installed outside /usr
	}
	command = append(command, "--remount-ro", "/", "--")

	var failures error
	for _, language := range slices.Sorted(maps.Keys(interpreters)) {
		probe := slices.Concat(command, rlimits, interpreters[language], []string{""})
		if out, err := exec.CommandContext(ctx, probe[0], probe[1:]...).CombinedOutput(); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w: %s", language, err, strings.TrimSpace(string(out))))
			continue
		}
		languages = append(languages, language)
	}
	if len(languages) == 0 {
		return nil, nil, fmt.Errorf("nothing runs under %s:\n%w", bwrap, failures)
	}
	if failures != nil {
		log.Warn("some languages are not available", "error", failures)
	}
	return append(command, "/opt/sandbox", workerArg), languages, nil
}

// interpret runs code in a new process. Only a confined worker calls it.
func interpret(language, code string, out *output) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	out.stop = cancel
	defer endLeftovers()

	if strings.HasPrefix(code, "-") && language == "node" {
		code = " " + code // node would take it for an option
	}
	args := slices.Concat(rlimits, interpreters[language], []string{code})
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = out, out
	cmd.WaitDelay = 250 * time.Millisecond // a background process may hold the output open
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// saveFile writes a file in the work folder of a confined worker.
func saveFile(name, text string) error {
	root, err := os.OpenRoot("/work")
	if err != nil {
		return err
	}
	defer root.Close()
	return root.WriteFile(name, []byte(text), 0o644)
}
