package toolgate

import (
	"bytes"
	"context"
	"errors"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate/internal/args"
)

// An exchange is one tools/call request, with what the gate can learn through it.
type exchange struct {
	req      *mcp.CallToolRequest
	next     mcp.MethodHandler             // set by the middleware
	input    func() (args.Defaults, error) // set by WrapTyped: what the SDK added to the handler's input
	textOnly bool                          // a denial must be returned as an error

	gate      *Gate
	ctx       context.Context
	forwarded *mcp.CallToolRequest // what the handler gets
	question  *mcp.CallToolResult  // set if the gate asks the client for approval
	maxOutput int                  // set once the handler has run

	searched bool // findTool has asked the server
	tool     *mcp.Tool
	toolErr  error
}

// serve takes an MCP request along the gate's path, to h.
func (g *Gate) serve(ctx context.Context, x *exchange, h mcp.ToolHandler) (*mcp.CallToolResult, error) {
	if x.req == nil || x.req.Params == nil {
		return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "tools/call has no params"}
	}
	if g.hasAdmitted(ctx, x.req) {
		return h(ctx, x.req)
	}
	x.gate, x.ctx = g, ctx
	p := x.newPass()
	defer p.free()

	var res *mcp.CallToolResult
	err := g.do(ctx, p, func(ctx context.Context) (err error) {
		res, err = x.forward(ctx, p, h)
		return err
	})
	if p.denial != nil {
		return x.refusal(p)
	}
	return res, err
}

func (x *exchange) newPass() *pass {
	p := newPass(Call{Tool: x.req.Params.Name, Args: x.req.Params.Arguments})
	p.via = x
	p.Caller, p.callerErr = x.gate.identify(x.ctx, x.req)
	p.ticket = x.redeem(p)
	return p
}

// hasAdmitted reports whether ctx is that of this very request, further along its way to the handler.
func (g *Gate) hasAdmitted(ctx context.Context, req *mcp.CallToolRequest) bool {
	for call := callIn(ctx); call != nil; call = callIn(call.Context) {
		if call.gate == g && call.via != nil {
			admitted := call.via.forwarded
			return admitted.Session == req.Session && admitted.Params.Name == req.Params.Name &&
				bytes.Equal(admitted.Params.Arguments, req.Params.Arguments)
		}
	}
	return false
}

// forward runs the handler on what the gate judged, and makes its result fit to send.
func (x *exchange) forward(ctx context.Context, p *pass, h mcp.ToolHandler) (*mcp.CallToolResult, error) {
	x.forwarded = x.request(p)
	res, err := h(ctx, x.forwarded)
	x.maxOutput = p.tool.maxOutput
	switch {
	case err != nil:
		missing, _ := errors.AsType[*jsonrpc.Error](err)
		p.noSuchTool = missing != nil && missing.Message == unknownTool(p.Tool).Message && x.passesForHidden(p)
		return res, err
	case res == nil && x.input != nil:
		return nil, nil // the SDK makes the result from the typed output
	case res == nil:
		return x.newResult(), nil // nil would crash the SDK
	case res.InputRequests != nil || res.RequestState != "":
		p.outcome = OutcomeInputRequired
		return x.suspend(p, res), nil
	case res.IsError:
		p.outcome = OutcomeError
	}
	if x.maxOutput > 0 {
		res = x.capOutput(res, x.maxOutput)
	}
	return res, nil
}

// request returns the request with the arguments that were judged, and without the gate's own state.
func (x *exchange) request(p *pass) *mcp.CallToolRequest {
	params := *x.req.Params
	if x.input == nil {
		params.Arguments = p.Args
	}
	if args.Absent(params.Arguments) {
		params.Arguments = nil // null would crash a typed tool in the SDK
	}
	if p.resumed() {
		params.RequestState = p.ticket.State
	} else if isTicket(params.RequestState) {
		params.RequestState, params.InputResponses = "", nil
	}
	if params.RequestState == x.req.Params.RequestState && bytes.Equal(params.Arguments, x.req.Params.Arguments) {
		return x.req
	}
	req := *x.req
	req.Params = &params
	return &req
}

// refusal answers a call that did not run.
func (x *exchange) refusal(p *pass) (*mcp.CallToolResult, error) {
	d := p.denial
	switch {
	case d.Code == CodeNotListed && p.policy != nil && (p.policy.allows || p.policy.hideDenied),
		d.Code != CodeUnidentified && x.passesForHidden(p):
		return nil, unknownTool(p.Tool)
	case d == askedClient:
		return x.question, nil
	case x.textOnly:
		return nil, d
	}
	res := x.newResult()
	res.Meta = mcp.Meta{"toolgate/denial": d}
	res.SetError(d)
	return res, nil
}

// The SDK has no other way to set a result's type, without which clients of
// the 2026-07-28 protocol reject it.
var completeResult, inputRequiredResult = resultOfType("complete"), resultOfType("input_required")

func resultOfType(name string) (res mcp.CallToolResult) {
	_ = res.UnmarshalJSON([]byte(`{"resultType":"` + name + `"}`)) // a constant, and tested on the wire
	return res
}

func (x *exchange) newResult() *mcp.CallToolResult {
	var res mcp.CallToolResult
	if x.modern() {
		res = completeResult
	}
	res.Content = []mcp.Content{}
	return &res
}

// modern reports whether the session speaks a protocol on which a server asks by returning a result.
func (x *exchange) modern() bool {
	if x.req.Session == nil {
		return true
	}
	init := x.req.Session.InitializeParams()
	return init == nil || init.ProtocolVersion >= "2026-07-28"
}

var datedVersion = regexp.MustCompile(`^\d{4}-\d\d-\d\d$`)

// protocolVersion returns the version that the client names, if it looks like one.
func (x *exchange) protocolVersion() string { return datedVersion.FindString(x.req.ProtocolVersion()) }

// traceContext returns the span that the request names in its _meta.
func (x *exchange) traceContext() trace.SpanContext {
	parent, _ := x.req.Params.Meta["traceparent"].(string)
	state, _ := x.req.Params.Meta["tracestate"].(string)
	carrier := propagation.MapCarrier{"traceparent": parent, "tracestate": state}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), carrier))
}
