package main

import (
	"context"
	"net/http/httptest"
	"os"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

const testToken = "a-token-for-the-tests-only"

// A rig is the server and its page, with an agent connected.
type rig struct {
	*testing.T
	calls queue
	root  *os.Root
	agent *mcp.ClientSession
	url   string
	stop  func() // as on a signal
}

// newRig gives delete_file a few seconds to be answered, and otherwise has the example's policy.
func newRig(t *testing.T) *rig {
	r := &rig{T: t, root: must(os.OpenRoot(t.TempDir()))(t)}
	t.Cleanup(func() { r.root.Close() })
	policy := must(toolgate.Parse(policyFile))(t)
	tool := policy.Tools["delete_file"]
	tool.ApprovalTimeout = 4 * time.Second
	policy.Tools["delete_file"] = tool

	life, stop := context.WithCancel(t.Context())
	r.stop = stop
	r.agent = must(connect(t.Context(), must(newServer(life, policy, &r.calls, r.root, "ci"))(t)))(t)
	t.Cleanup(func() { r.agent.Close() })
	page := httptest.NewServer(newPage(&r.calls, testToken))
	t.Cleanup(page.Close)
	r.url = page.URL
	return r
}

// call starts a call, and returns its id once it waits. The channel gets what the agent is told.
func (r *rig) call(ctx context.Context, params *mcp.CallToolParams) (id string, told <-chan string) {
	before := len(r.calls.list())
	text := make(chan string, 1)
	go func() {
		if res, err := r.agent.CallTool(ctx, params); err != nil {
			text <- err.Error()
		} else {
			text <- textOf(res)
		}
	}()
	for len(r.calls.list()) == before {
		select {
		case got := <-text:
			r.Fatalf("the call did not wait: %s", got)
		case <-time.After(time.Millisecond):
		}
	}
	return r.calls.list()[before].ID, text
}

func writeFile(name, content string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: "write_file", Arguments: file{name, content}}
}

func (r *rig) exists(name string) bool {
	_, err := r.root.Stat(name)
	return err == nil
}

func must[V any](v V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}
