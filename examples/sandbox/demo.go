package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// demo starts the server on stdio with its built-in policy, and prints what a
// runaway agent gets from it.
func demo(ctx context.Context, w io.Writer) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self, "-timeout", "2s")
	cmd.Stderr = os.Stderr
	client := mcp.NewClient(&mcp.Implementation{Name: "runaway-agent", Version: "1.0.0"}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
	if err != nil {
		return err
	}
	a := &agent{session: session, w: w}
	run := func(code string) { a.call(ctx, code, "exec_code", map[string]string{"code": code}) }

	a.say("An agent runs code, and its session keeps state.")
	run("const primes = [2, 3, 5, 7]; primes")
	run("primes.reduce((a, b) => a * b)")

	a.say("\nIts code goes wrong. The sandbox stops it, and the server lives on.")
	run("while (true) {}")
	run("for (const all = []; ; ) all.push(new ArrayBuffer(1 << 24))")
	run(`for (;;) console.log("spam".repeat(10))`)

	a.say("\nThe policy refuses bad arguments before any code runs. These calls are not counted.")
	a.call(ctx, "puts 1 + 1, in ruby", "exec_code", map[string]string{"language": "ruby", "code": "puts 1 + 1"})
	long := strings.Repeat("1+", 10_000) + "1"
	a.call(ctx, fmt.Sprintf("1+1+1+... (%d characters)", len(long)), "exec_code", map[string]string{"code": long})

	a.say("\nThe agent gets stuck in a loop. The policy admits ten calls a minute.")
	for n := 6; n <= 11; n++ {
		run(fmt.Sprintf("2 ** %d", n))
	}

	a.say("\nIt tries a tool that the policy does not list.")
	a.call(ctx, "destroy_session", "destroy_session", map[string]string{})

	a.say(fmt.Sprintf("\n%d calls reached the sandbox, and the gate refused %d.", a.admitted, a.refused))
	return errors.Join(a.err, session.Close())
}

// An agent makes calls and prints their results, until one gets no answer.
type agent struct {
	session           *mcp.ClientSession
	w                 io.Writer
	admitted, refused int
	err               error
}

func (a *agent) say(line string) {
	if a.err == nil {
		fmt.Fprintln(a.w, line)
	}
}

func (a *agent) call(ctx context.Context, label, tool string, args map[string]string) {
	if a.err != nil {
		return
	}
	res, err := a.session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: args})
	if a.err = err; err != nil {
		return
	}
	lines := strings.Split(resultText(res), "\n")
	last := lines[len(lines)-1]

	number, verdict := "", "ok"
	if code := denialCode(res); code != "" {
		a.refused++
		verdict, last = "REFUSED", last+" ["+code+"]"
	} else {
		a.admitted++
		number = fmt.Sprint(a.admitted)
		if res.IsError {
			verdict = "error"
		}
	}
	fmt.Fprintf(a.w, "%4s > %s\n       %-8s %s\n", number, label, verdict, last)
}

func resultText(res *mcp.CallToolResult) string {
	var text strings.Builder
	for _, content := range res.Content {
		if c, ok := content.(*mcp.TextContent); ok {
			text.WriteString(c.Text)
		}
	}
	return text.String()
}

// denialCode returns why the gate refused a call, or "" if it did not.
func denialCode(res *mcp.CallToolResult) string {
	denial, _ := res.Meta["toolgate/denial"].(map[string]any)
	code, _ := denial["code"].(string)
	return code
}
