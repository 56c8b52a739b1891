package main

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A world is a client, the gateway and an upstream server, joined in memory.
type world struct {
	*testing.T
	policyFile string
	upstream   *mcp.Server
	client     *mcp.ClientSession
	progress   []float64 // in the order that it reached the client
	changes    chan struct{}
	exited     chan error
}

// eachProtocol runs a test with a client of each generation of the protocol.
func eachProtocol(t *testing.T, test func(*world)) {
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(newWorld(t, version)) })
		})
	}
}

func newWorld(t *testing.T, version string) *world {
	w := &world{
		T:          t,
		policyFile: filepath.Join(t.TempDir(), "policy.yaml"),
		upstream:   mcp.NewServer(&mcp.Implementation{Name: "upstream"}, &mcp.ServerOptions{PageSize: 1}),
		changes:    make(chan struct{}, 100),
		exited:     make(chan error, 1),
	}
	w.setPolicy("{default: allow, hide: [secret], tools: {closed: {action: deny}}}")
	for _, name := range []string{"closed", "secret"} {
		w.add(name, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			t.Errorf("a call to %s reached the server", name)
			return &mcp.CallToolResult{}, nil
		})
	}
	up, serverEnd := mcp.NewInMemoryTransports()
	down, clientEnd := mcp.NewInMemoryTransports()
	_, err := w.upstream.Connect(t.Context(), serverEnd, nil)
	w.must(err)
	go func() { w.exited <- run(t.Context(), w.policyFile, up, down, slog.New(slog.DiscardHandler)) }()

	client := mcp.NewClient(&mcp.Implementation{Name: "client"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { w.changes <- struct{}{} },
	})
	w.client, err = client.Connect(t.Context(), &tap{Transport: clientEnd, progress: func(_ context.Context, p *mcp.ProgressNotificationParams) {
		if p.ProgressToken == "mine" {
			w.progress = append(w.progress, p.Progress)
		}
	}}, &mcp.ClientSessionOptions{ProtocolVersion: version})
	w.must(err)
	t.Cleanup(func() { w.client.Close() })
	synctest.Wait() // the client subscribes to changes in the background
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) setPolicy(text string) { w.must(os.WriteFile(w.policyFile, []byte(text), 0o600)) }

// add gives the upstream server a tool, and lets the news travel.
func (w *world) add(name string, handler mcp.ToolHandler) {
	w.upstream.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]any{"type": "object"}}, handler)
	time.Sleep(time.Second)
}

func (w *world) wantTools(want ...string) {
	w.Helper()
	var got []string
	for tool, err := range w.client.Tools(w.Context(), nil) {
		w.must(err)
		got = append(got, tool.Name)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		w.Errorf("tools (-want +got):\n%s", diff)
	}
}

func TestRefusedCallsStopAtTheGateway(t *testing.T) {
	eachProtocol(t, func(w *world) {
		result, err := w.client.CallTool(w.Context(), &mcp.CallToolParams{Name: "closed"})
		if w.must(err); !result.IsError || result.Meta["toolgate/denial"] == nil {
			w.Errorf("got %+v, want a denial", result)
		}
		if _, err := w.client.CallTool(w.Context(), &mcp.CallToolParams{Name: "secret"}); err == nil || !strings.Contains(err.Error(), "unknown tool") {
			w.Errorf("got %v, want an unknown tool", err)
		}
	})
}

func TestArgumentsAndResultsPassUntouched(t *testing.T) {
	eachProtocol(t, func(w *world) {
		w.add("echo", func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return &mcp.CallToolResult{IsError: true, StructuredContent: req.Params.Arguments, Content: []mcp.Content{&mcp.ImageContent{Data: []byte{1}}}}, nil
		})
		const args = `{"z":9007199254740993,"a":1.50}`
		var echoed json.RawMessage
		result, err := w.client.CallTool(context.WithValue(w.Context(), structuredKey{}, &echoed), &mcp.CallToolParams{Name: "echo", Arguments: json.RawMessage(args)})
		w.must(err)
		if string(echoed) != args || !result.IsError || !cmp.Equal(result.Content, []mcp.Content{&mcp.ImageContent{Data: []byte{1}}}) {
			w.Errorf("sent %s, got %s in %+v", args, echoed, result)
		}
	})
}

func TestErrorsPassUntouched(t *testing.T) {
	eachProtocol(t, func(w *world) {
		want := &jsonrpc.Error{Code: 7, Message: "no luck", Data: json.RawMessage(`{"a":1}`)}
		w.add("fail", func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, want })
		_, err := w.client.CallTool(w.Context(), &mcp.CallToolParams{Name: "fail"})
		got, _ := errors.AsType[*jsonrpc.Error](err)
		if diff := cmp.Diff(want, got); diff != "" {
			w.Errorf("error (-want +got):\n%s", diff)
		}
	})
}

func TestProgressComesBeforeTheResult(t *testing.T) {
	eachProtocol(t, func(w *world) {
		w.add("slow", func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			for _, n := range []float64{1, 2, 3} {
				if err := req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: req.Params.GetProgressToken(), Progress: n}); err != nil {
					return nil, err
				}
			}
			return &mcp.CallToolResult{}, nil
		})
		_, err := w.client.CallTool(w.Context(), &mcp.CallToolParams{Name: "slow", Meta: mcp.Meta{"progressToken": "mine"}})
		w.must(err)
		if diff := cmp.Diff([]float64{1, 2, 3}, w.progress); diff != "" {
			w.Errorf("progress (-want +got):\n%s", diff)
		}
	})
}

func TestCancellationReachesTheServer(t *testing.T) {
	eachProtocol(t, func(w *world) {
		cancelled := make(chan struct{})
		w.add("endless", func(ctx context.Context, _ *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			<-ctx.Done()
			close(cancelled)
			return nil, ctx.Err()
		})
		ctx, cancel := context.WithTimeout(w.Context(), time.Second)
		defer cancel()
		if _, err := w.client.CallTool(ctx, &mcp.CallToolParams{Name: "endless"}); err == nil {
			w.Error("the call succeeded")
		}
		select {
		case <-cancelled:
		case <-time.After(time.Minute):
			w.Error("the handler is still running")
		}
	})
}

func TestToolsFollowTheServerAndThePolicy(t *testing.T) {
	eachProtocol(t, func(w *world) {
		after := func(change func(), want ...string) {
			w.Helper()
			time.Sleep(time.Minute)
			before := len(w.changes)
			change()
			time.Sleep(time.Minute)
			if len(w.changes) == before {
				w.Error("the client was not told of the change")
			}
			w.wantTools(want...)
		}
		w.wantTools("closed")
		after(func() { w.add("later", nil) }, "closed", "later")
		after(func() { w.upstream.RemoveTools("closed") }, "later")
		after(func() { w.setPolicy("default: allow") }, "later", "secret")
	})
}

func TestABadSchemaCostsOnlyItsTool(t *testing.T) {
	eachProtocol(t, func(w *world) {
		w.upstream.AddReceivingMiddleware(func(mcp.MethodHandler) mcp.MethodHandler {
			return func(context.Context, string, mcp.Request) (mcp.Result, error) {
				return &mcp.ListToolsResult{Tools: []*mcp.Tool{{Name: "bad"}, {Name: "good", InputSchema: map[string]any{"type": "object"}}}}, nil
			}
		})
		w.add("good", nil)
		w.wantTools("good")
	})
}

func TestExitsWithTheServer(t *testing.T) {
	eachProtocol(t, func(w *world) {
		for session := range w.upstream.Sessions() {
			session.Close()
		}
		if err := <-w.exited; err == nil || !strings.Contains(err.Error(), "the server has exited") {
			w.Errorf("got %v", err)
		}
	})
}

func TestExitsWithTheClient(t *testing.T) {
	eachProtocol(t, func(w *world) {
		w.client.Close()
		w.must(<-w.exited)
		synctest.Wait()
		for range w.upstream.Sessions() {
			w.Error("the server is still connected")
		}
	})
}
