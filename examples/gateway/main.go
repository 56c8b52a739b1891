// Gateway puts a gate in front of a stdio MCP server written in any language:
//
//	gateway policy.yaml -- python server.py
//
// Give that line to the MCP client in place of the server's own. The gateway
// serves the server's tools, and nothing else of it, on standard input and
// output. It logs each decision to standard error and reloads the policy when
// the file changes.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func main() {
	if len(os.Args) < 4 || os.Args[2] != "--" {
		fmt.Fprintln(os.Stderr, "usage: gateway POLICY -- COMMAND [ARG...]")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cmd := exec.Command(os.Args[3], os.Args[4:]...)
	cmd.Stderr = os.Stderr
	killRest := inGroup(cmd)
	upstream := &mcp.CommandTransport{Command: cmd, TerminateDuration: time.Second}
	err := run(ctx, os.Args[1], upstream, &mcp.StdioTransport{}, slog.Default())
	if killRest(); err != nil && ctx.Err() == nil {
		fmt.Fprintln(os.Stderr, "gateway:", err)
		os.Exit(1)
	}
}

// run guards the server at upstream for the client at downstream, until either leaves.
func run(ctx context.Context, policyFile string, upstream, downstream mcp.Transport, log *slog.Logger) error {
	policy, err := toolgate.Load(policyFile)
	if err != nil {
		return err
	}
	gate, err := toolgate.New(policy, &toolgate.Options{OnDecision: toolgate.AuditLog(log), Logger: log})
	if err != nil {
		return err
	}
	proxy, err := connect(ctx, upstream, log)
	if err != nil {
		return fmt.Errorf("cannot reach the server: %w", err)
	}
	defer proxy.upstream.Close()
	proxy.server.AddReceivingMiddleware(gate.Middleware)

	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() {
		stop(errors.Join(errors.New("the server has exited"), proxy.upstream.Wait()))
	}()
	go func() {
		stop(gate.Watch(ctx, policyFile, &toolgate.WatchOptions{OnReload: func(err error) {
			if err == nil { // the gate logs a file that it refuses
				toolgate.NotifyToolListChanged(proxy.server)
			}
		}}))
	}()
	err = proxy.serve(ctx, downstream)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if errors.Is(err, io.ErrClosedPipe) || errors.Is(err, syscall.EPIPE) {
		return nil // the client left while it was being answered
	}
	return err
}
