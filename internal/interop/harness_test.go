package interop

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
)

// buildDir holds what the tests compile.
var buildDir string

func TestMain(m *testing.M) {
	var err error
	if buildDir, err = os.MkdirTemp("", "interop"); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = os.RemoveAll(buildDir)
	os.Exit(code)
}

func needNodeModules(t *testing.T) {
	t.Helper()
	if _, err := os.Stat("node_modules"); err != nil {
		t.Skip(`the TypeScript packages are not installed: run "npm ci" in internal/interop`)
	}
}

// output runs a command, and returns its standard output.
func output(name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", name, err, out, &stderr)
	}
	return out, nil
}

// sandbox is the path of the example's binary, once build has run.
// Windows needs the suffix, and other systems ignore it.
func sandbox() string { return filepath.Join(buildDir, "sandbox.exe") }

// build type-checks and compiles client.ts, and builds the sandbox example.
var build = sync.OnceValue(func() error {
	// Reading these folders tells go test's cache that the results depend on them.
	for _, dir := range []string{".", "../../examples/sandbox"} {
		if _, err := os.ReadDir(dir); err != nil {
			return err
		}
	}
	if _, err := output("node", "node_modules/typescript/bin/tsc"); err != nil {
		return err
	}
	_, err := output("go", "build", "-o", sandbox(), "../../examples/sandbox")
	return err
})

// listen starts a server that runs until the test ends, and returns the URL
// that it logs.
func listen(t *testing.T, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), name, args...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	var seen bytes.Buffer
	for log := bufio.NewScanner(io.TeeReader(stderr, &seen)); log.Scan(); {
		if url := loopbackURL.FindString(log.Text()); url != "" {
			return url
		}
	}
	t.Fatalf("%s ended without listening:\n%s", name, &seen)
	return ""
}

var loopbackURL = regexp.MustCompile(`http://127\.0\.0\.1:[1-9]\d*`)

func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// These types mirror those of client.ts.
type (
	server struct {
		Command string   `json:"command,omitempty"`
		Args    []string `json:"args,omitempty"`
		URL     string   `json:"url,omitempty"`
		Token   string   `json:"token,omitempty"`
	}
	call struct {
		Name      string            `json:"name"`
		Arguments map[string]string `json:"arguments"`
		Approve   bool              `json:"approve"`
	}
	report struct {
		Protocol string
		Tools    []string
		Outcomes []outcome
	}
	outcome struct {
		Questions []string
		Error     string
		Result    result
	}
	result struct {
		IsError           bool
		Content           []struct{ Text string }
		StructuredContent json.RawMessage
		Meta              struct {
			Denial denial `json:"toolgate/denial"`
		} `json:"_meta"`
	}
	denial struct {
		Code, Rule   string
		RetryAfterMS int64 `json:"retry_after_ms"`
	}
)

func (r result) text() (text string) {
	for _, c := range r.Content {
		text += c.Text
	}
	return text
}

// A client is a TypeScript package, set up to speak one protocol.
type client struct{ name, protocol string }

// eachClient runs a test with each client, on each protocol that it speaks.
func eachClient(t *testing.T, test func(*testing.T, client)) {
	needNodeModules(t)
	if err := build(); err != nil {
		t.Fatal(err)
	}
	for _, c := range []client{{"sdk", "2025-11-25"}, {"client-legacy", "2025-11-25"}, {"client-auto", "2026-07-28"}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// play has the client connect, list the tools and make the calls.
func (c client) play(t *testing.T, s server, calls ...call) report {
	t.Helper()
	plan, err := json.Marshal(map[string]any{"client": c.name, "server": s, "calls": calls})
	if err != nil {
		t.Fatal(err)
	}
	out, err := output("node", "node_modules/.cache/interop/client.js", string(plan))
	if err != nil {
		t.Fatal(err)
	}
	var r report
	if err := json.Unmarshal(out, &r); err != nil {
		t.Fatalf("%v in %s", err, out)
	}
	if r.Protocol != c.protocol || len(r.Outcomes) != len(calls) {
		t.Fatalf("got %d outcomes on protocol %q, want %d on %s", len(r.Outcomes), r.Protocol, len(calls), c.protocol)
	}
	return r
}
