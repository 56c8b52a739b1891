package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// patience is how long the upstream server has to start, and to list its tools.
const patience = time.Minute

// A proxy is a server that offers the tools of another.
type proxy struct {
	server   *mcp.Server
	upstream *mcp.ClientSession
	log      *slog.Logger

	mu    sync.Mutex
	names []string // of the tools on offer
}

func connect(ctx context.Context, transport mcp.Transport, log *slog.Logger) (*proxy, error) {
	self := &mcp.Implementation{Name: "toolgate-gateway", Version: "1"}
	p := &proxy{log: log, server: mcp.NewServer(self, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})}
	client := mcp.NewClient(self, &mcp.ClientOptions{
		Capabilities: &mcp.ClientCapabilities{},
		ToolListChangedHandler: func(ctx context.Context, req *mcp.ToolListChangedRequest) {
			if err := p.mirror(ctx, req.Session); err != nil {
				log.Error("keeping the previous tools", "error", err)
			}
		},
	})
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var err error
	// Open with initialize: older servers exit or fall silent on anything else.
	p.upstream, err = client.Connect(ctx, &tap{Transport: transport, progress: p.progress}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	if err != nil {
		return nil, err
	}
	if err := p.mirror(ctx, p.upstream); err != nil {
		p.upstream.Close()
		return nil, err
	}
	return p, nil
}

// serve answers one client until it leaves or ctx ends.
func (p *proxy) serve(ctx context.Context, transport mcp.Transport) error {
	// Run waits for requests and does not cancel them, be they with the server or waiting for approval.
	p.server.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(request context.Context, method string, req mcp.Request) (mcp.Result, error) {
			request, cancel := context.WithCancel(request)
			defer cancel()
			defer context.AfterFunc(ctx, cancel)()
			return next(request, method, req)
		}
	})
	return p.server.Run(ctx, transport)
}

// mirror makes the tools on offer those that the upstream server has now.
func (p *proxy) mirror(ctx context.Context, upstream *mcp.ClientSession) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	tools := map[string]*mcp.Tool{}
	for tool, err := range upstream.Tools(ctx, nil) {
		if err != nil {
			return err
		}
		tools[tool.Name] = tool
	}
	p.server.RemoveTools(slices.DeleteFunc(p.names, func(name string) bool { return tools[name] != nil })...)
	p.names = slices.Collect(maps.Keys(tools))
	for _, tool := range tools {
		p.offer(tool)
	}
	return nil
}

func (p *proxy) offer(tool *mcp.Tool) {
	defer func() {
		if cause := recover(); cause != nil { // the SDK's answer to a schema that MCP forbids
			p.server.RemoveTools(tool.Name)
			p.log.Error("leaving out a tool", "error", fmt.Sprint(cause))
		}
	}()
	p.server.AddTool(tool, p.call)
}

// call forwards a call that the gate has admitted. Cancellation travels with ctx.
func (p *proxy) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	params := &mcp.CallToolParams{Name: req.Params.Name, Meta: maps.Clone(req.Params.Meta)}
	// These keys describe the client's connection, not the server's.
	maps.DeleteFunc(params.Meta, func(key string, _ any) bool { return strings.HasPrefix(key, "io.modelcontextprotocol/") })
	if len(req.Params.Arguments) > 0 {
		params.Arguments = req.Params.Arguments // still raw, so the server gets what the gate judged
	}
	var structured json.RawMessage
	result, err := p.upstream.CallTool(context.WithValue(ctx, structuredKey{}, &structured), params)
	if sent, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return nil, sent // without the client's wrapping, which would lose its data
	}
	if err != nil {
		return nil, err
	}
	if result.StructuredContent != nil {
		result.StructuredContent = structured
	}
	return result, nil
}

// progress passes a notification on. There is one client, so its tokens need no translation.
func (p *proxy) progress(ctx context.Context, params *mcp.ProgressNotificationParams) {
	for session := range p.server.Sessions() {
		_ = session.NotifyProgress(ctx, params) // fails only if the client has left
	}
}
