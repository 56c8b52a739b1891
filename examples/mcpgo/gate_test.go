package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/google/go-cmp/cmp"
	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	official "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_SERVER") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

const testPolicy = `
version: "1"
default: deny
hide: [hidden]
tools:
  once:
    limits: [{window: hour, max: 1, refund: on_error}]
  small:
    deny_if:
      - conditions: [{path: args.n, op: gt, value: 100}]
        on_deny: That is too many.
  denied: {action: deny, reason: Not here.}
  asks: {action: require_approval}
  task: {action: deny}
`

var toolNames = []string{"asks", "denied", "hidden", "once", "small", "unlisted"}

func newGate(t *testing.T) *toolgate.Gate {
	policy, err := toolgate.Parse([]byte(testPolicy))
	check(t, err)
	gate, err := toolgate.New(policy, &toolgate.Options{
		Approve: func(_ context.Context, req toolgate.ApprovalRequest) (bool, error) {
			return strings.Contains(string(req.Args), "please"), nil
		},
	})
	check(t, err)
	return gate
}

// newServer returns a gated server, and a count of the times that a handler ran.
func newServer(t *testing.T, identify identifier) (*server.MCPServer, *atomic.Int32) {
	var runs atomic.Int32
	s := server.NewMCPServer("test", "1", withGate(newGate(t), identify), server.WithTaskCapabilities(true, true, true))
	for _, name := range toolNames {
		s.AddTool(mcp.NewTool(name), func(ctx context.Context, req mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			runs.Add(1)
			switch req.GetString("fail", "") {
			case "result":
				return mcp.NewToolResultError("it failed"), nil
			case "error":
				return nil, errors.New("it broke")
			}
			caller, _ := toolgate.CallerFrom(ctx)
			return mcp.NewToolResultText("ran for " + caller.Grant), nil
		})
	}
	return s, &runs
}

func anonymous(context.Context) toolgate.Caller { return toolgate.Caller{Grant: "anonymous"} }

func start(t *testing.T, via transport.Interface, options ...client.ClientOption) *client.Client {
	c := client.NewClient(via, options...)
	check(t, c.Start(t.Context()))
	t.Cleanup(func() { c.Close() })
	_, err := c.Initialize(t.Context(), mcp.InitializeRequest{Params: mcp.InitializeParams{ClientInfo: mcp.Implementation{Name: "test", Version: "1"}}})
	check(t, err)
	return c
}

func request(tool, args string) mcp.CallToolRequest {
	return mcp.CallToolRequest{Params: mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(args)}}
}

// wantAnswer checks the start of what a call gets: its text, after "isError: " or "protocol: " if it failed.
func wantAnswer(t *testing.T, c *client.Client, req mcp.CallToolRequest, want string) {
	t.Helper()
	var got string
	switch res, err := c.CallTool(t.Context(), req); {
	case err != nil:
		got = "protocol: " + err.Error()
	case res.IsError:
		got = "isError: " + mcp.GetTextFromContent(res.Content[0])
	default:
		got = mcp.GetTextFromContent(res.Content[0])
	}
	if !strings.HasPrefix(got, want) {
		t.Errorf("%s %s: got %q, want %q", req.Params.Name, req.Params.Arguments, got, want)
	}
}

func wantTools(t *testing.T, c *client.Client, want ...string) {
	t.Helper()
	list, err := c.ListTools(t.Context(), mcp.ListToolsRequest{})
	check(t, err)
	var got []string
	for _, tool := range list.Tools {
		got = append(got, tool.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

const violation = "isError: Policy violation: "

func TestOverHTTP(t *testing.T) {
	for _, version := range []string{mcp.ProtocolVersion20251125, mcp.ProtocolVersion20260728} {
		t.Run(version, func(t *testing.T) {
			type grantKey struct{}
			s, runs := newServer(t, func(ctx context.Context) toolgate.Caller {
				grant, _ := ctx.Value(grantKey{}).(string)
				return toolgate.Caller{Grant: grant}
			})
			web := httptest.NewServer(server.NewStreamableHTTPServer(s, server.WithHTTPContextFunc(
				func(ctx context.Context, r *http.Request) context.Context {
					return context.WithValue(ctx, grantKey{}, r.Header.Get("Grant"))
				})))
			t.Cleanup(web.Close)
			as := func(grant string) *client.Client {
				via, err := transport.NewStreamableHTTP(web.URL, transport.WithHTTPHeaders(map[string]string{"Grant": grant}))
				check(t, err)
				return start(t, via, client.WithProtocolVersion(version))
			}
			a, b, nobody := as("a"), as("b"), as("")
			if got := a.ProtocolVersion(); got != version {
				t.Fatalf("the client speaks %s", got)
			}

			wantTools(t, a, "asks", "denied", "once", "small", "unlisted")
			wantTools(t, nobody)

			// Both kinds of failure are refunded, and reach the client unchanged.
			wantAnswer(t, a, request("once", `{"fail":"result"}`), "isError: it failed")
			wantAnswer(t, a, request("once", `{"fail":"error"}`), "protocol: internal error: it broke")
			wantAnswer(t, a, request("once", `null`), "ran for a")
			wantAnswer(t, b, request("once", `{}`), "ran for b")
			wantAnswer(t, a, request("asks", `{"say":"please"}`), "ran for a")
			wantAnswer(t, a, request("small", `{"n":100}`), "ran for a")

			admitted := runs.Load()
			wantAnswer(t, a, request("once", `{}`), violation)
			wantAnswer(t, a, request("asks", `{}`), violation)
			wantAnswer(t, a, request("small", `{"n":101}`), violation+"That is too many.")
			wantAnswer(t, a, request("small", `{"n":1,"n":2}`), violation)
			wantAnswer(t, a, request("hidden", `{}`), "protocol: invalid params: tool 'hidden' not found: tool not found")
			wantAnswer(t, a, request("absent", `{}`), "protocol: invalid params: tool 'absent' not found: tool not found")
			wantAnswer(t, nobody, request("once", `{}`), "protocol: invalid params: tool 'once' not found")
			if got := runs.Load(); got != admitted {
				t.Errorf("%d refused calls ran", got-admitted)
			}
		})
	}
}

// The clock stands still in the bubble, so even the time to wait is the same.
func TestDenialsMatchTheOfficialSDK(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, _ := newServer(t, anonymous)
		ours := start(t, transport.NewInProcessTransport(s))

		peer := official.NewServer(&official.Implementation{Name: "test"}, nil)
		peer.AddReceivingMiddleware(newGate(t).Middleware)
		for _, name := range toolNames {
			peer.AddTool(&official.Tool{Name: name, InputSchema: json.RawMessage(`{"type":"object"}`)},
				func(context.Context, *official.CallToolRequest) (*official.CallToolResult, error) {
					return &official.CallToolResult{}, nil
				})
		}
		serverEnd, clientEnd := official.NewInMemoryTransports()
		_, err := peer.Connect(t.Context(), serverEnd, nil)
		check(t, err)
		theirs, err := official.NewClient(&official.Implementation{Name: "test"}, nil).Connect(t.Context(), clientEnd, nil)
		check(t, err)
		defer theirs.Close()

		for _, c := range []struct {
			tool, args string
			code       toolgate.Code
		}{
			{"once", `{}`, ""},
			{"once", `{}`, toolgate.CodeRateLimited},
			{"denied", `{}`, toolgate.CodeDenied},
			{"small", `{"n":101}`, toolgate.CodeDenied},
			{"small", `{"n":1,"n":2}`, toolgate.CodeInvalidArguments},
			{"unlisted", `{}`, toolgate.CodeNotListed},
			{"asks", `{}`, toolgate.CodeApprovalDeclined},
		} {
			got, err := ours.CallTool(t.Context(), request(c.tool, c.args))
			check(t, err)
			want, err := theirs.CallTool(t.Context(), &official.CallToolParams{Name: c.tool, Arguments: json.RawMessage(c.args)})
			check(t, err)
			if got.IsError != (c.code != "") || got.IsError != want.IsError {
				t.Fatalf("%v: got %+v, and the official SDK %+v", c, got, want)
			}
			if c.code == "" {
				continue
			}
			details, _ := got.Meta.AdditionalFields["toolgate/denial"].(map[string]any)
			diff := cmp.Diff(want.Meta["toolgate/denial"], any(details)) +
				cmp.Diff(want.Content[0].(*official.TextContent).Text, mcp.GetTextFromContent(got.Content[0]))
			if diff != "" || details["code"] != string(c.code) {
				t.Errorf("%v: got %v\n%s", c, details, diff)
			}
		}
	})
}

func TestTasksDoNotBypassTheGate(t *testing.T) {
	for name, add := range map[string]func(*server.MCPServer, mcp.Tool, *atomic.Int32){
		"AddTool": func(s *server.MCPServer, tool mcp.Tool, runs *atomic.Int32) {
			s.AddTool(tool, func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				runs.Add(1)
				return &mcp.CallToolResult{}, nil
			})
		},
		"AddTaskTool": func(s *server.MCPServer, tool mcp.Tool, runs *atomic.Int32) {
			s.AddTaskTool(tool, func(context.Context, mcp.CallToolRequest) (*mcp.CreateTaskResult, error) {
				runs.Add(1)
				return &mcp.CreateTaskResult{}, nil
			})
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, runs := newServer(t, anonymous)
			add(s, mcp.NewTool("task", mcp.WithTaskSupport(mcp.TaskSupportRequired)), runs)
			via := transport.NewInProcessTransport(s)
			start(t, via, client.WithProtocolVersion(mcp.ProtocolVersion20251125))
			res, err := via.SendRequest(t.Context(), transport.JSONRPCRequest{
				JSONRPC: "2.0", ID: mcp.NewRequestId(9), Method: "tools/call", Params: json.RawMessage(`{"name":"task","task":{}}`),
			})
			check(t, err)
			synctest.Wait()
			if created := res.Error == nil; runs.Load() != 0 || created != (name == "AddTool") {
				t.Errorf("%s: the denied tool ran %d times; the answer was %s %v", name, runs.Load(), res.Result, res.Error)
			}
		})
	}
}

func TestProgram(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	c := start(t, transport.NewStdio(self, []string{"RUN_AS_SERVER=1"}))
	wantAnswer(t, c, request("time_in", `{"zone":"Nowhere"}`), "isError: There is no such zone.")
	for range 3 {
		wantAnswer(t, c, request("time_in", `{"zone":"UTC"}`), "20")
	}
	wantAnswer(t, c, request("time_in", `{"zone":"UTC"}`), violation)
}
