package toolgate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	methodCallTool  = "tools/call"
	methodListTools = "tools/list"
)

// Middleware guards every tool of a server, and shapes tools/list for each
// caller. Prompts and resources pass untouched. Install it with
// [mcp.Server.AddReceivingMiddleware].
//
// Where a rule reads an argument that is missing, the middleware looks for a
// default in the tool's input schema, by asking next for tools/list. It judges
// that default, and adds it to the arguments that the handler gets.
func (g *Gate) Middleware(next mcp.MethodHandler) mcp.MethodHandler {
	callNext := func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		result, err := next(ctx, methodCallTool, req)
		res, ok := result.(*mcp.CallToolResult)
		if !ok && result != nil && err == nil {
			return nil, fmt.Errorf("toolgate: the result of tools/call is a %T", result)
		}
		return res, err
	}
	return func(ctx context.Context, method string, req mcp.Request) (mcp.Result, error) {
		switch method {
		case methodCallTool:
			call, _ := req.(*mcp.CallToolRequest)
			return g.serve(ctx, &exchange{req: call, next: next}, callNext)
		case methodListTools:
			return g.listTools(ctx, req, next)
		}
		return next(ctx, method, req)
	}
}

var errNotAList = errors.New("toolgate: the request or result of tools/list has an unexpected type")

func (g *Gate) listTools(ctx context.Context, request mcp.Request, next mcp.MethodHandler) (mcp.Result, error) {
	req, ok := request.(*mcp.ListToolsRequest)
	if !ok {
		return nil, errNotAList
	}
	caller, err := g.identify(ctx, req)
	if err != nil {
		g.warn(&g.callerWarnings, "toolgate: a caller was not identified", err)
	}
	policy := g.policies.Load().choose(&caller)
	visible := func(t *mcp.Tool) bool { return t.Name != placeholderTool && policy.visible(&caller, t.Name) }

	var shaped mcp.ListToolsResult
	tools := []*mcp.Tool{}
	err = eachPage(ctx, req, next, func(page *mcp.ListToolsResult) (more bool) {
		shaped = *page
		for _, t := range page.Tools {
			if visible(t) {
				tools = append(tools, t)
			}
		}
		// A cursor spells out the last tool of its page, so that must not be a hidden one.
		return len(page.Tools) > 0 && !visible(page.Tools[len(page.Tools)-1])
	})
	if err != nil {
		return nil, err
	}
	shaped.Tools, shaped.CacheScope = tools, "private" // another caller may see other tools
	return &shaped, nil
}

// eachPage asks next for pages of tools, for as long as there are more and visit wants them.
func eachPage(ctx context.Context, req *mcp.ListToolsRequest, next mcp.MethodHandler, visit func(*mcp.ListToolsResult) (more bool)) error {
	for cursors := []string{""}; ; {
		result, err := next(ctx, methodListTools, req)
		if err != nil {
			return err
		}
		page, _ := result.(*mcp.ListToolsResult)
		if page == nil {
			return errNotAList
		}
		if !visit(page) || slices.Contains(cursors, page.NextCursor) {
			return nil
		}
		cursors = append(cursors, page.NextCursor)
		params := &mcp.ListToolsParams{Cursor: page.NextCursor}
		if req.Params != nil {
			params.Meta = req.Params.Meta
		}
		req = &mcp.ListToolsRequest{Session: req.Session, Params: params, Extra: req.Extra}
	}
}

// unknownTool is the SDK's own answer for a tool that does not exist.
func unknownTool(name string) *jsonrpc.Error {
	return &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: fmt.Sprintf("unknown tool %q", name)}
}

const placeholderTool = "toolgate.placeholder"

// NotifyToolListChanged tells a server's clients to list its tools again, as
// they should after a change of policy.
//
// The SDK sends that notice only when a tool is added or removed, so this adds
// and removes one, which cannot be called and which [Gate.Middleware] never lists.
func NotifyToolListChanged(server *mcp.Server) {
	server.AddTool(&mcp.Tool{Name: placeholderTool, InputSchema: map[string]string{"type": "object"}},
		func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, unknownTool(placeholderTool)
		})
	server.RemoveTools(placeholderTool)
}
