package toolgate

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// This file asks the client for approval, and lets handlers ask it for input.

const (
	approvalKey = "toolgate_approval" // among a result's input requests

	approvalForm = `{"type":"object","required":["approve"],"properties":{` +
		`"approve":{"type":"boolean","title":"Approve","description":"Run this call once."}}}`
)

func approvalParams(question string) *mcp.ElicitParams {
	return &mcp.ElicitParams{Mode: "form", Message: question, RequestedSchema: json.RawMessage(approvalForm)}
}

// saysYes is true only for a form that was accepted with its box ticked.
func saysYes(answer *mcp.ElicitResult) bool {
	return answer != nil && answer.Action == "accept" && answer.Content["approve"] == true
}

func (x *exchange) canElicit() bool {
	capabilities := x.req.ClientCapabilities()
	if capabilities == nil || capabilities.Elicitation == nil {
		return false
	}
	return capabilities.Elicitation.Form != nil || capabilities.Elicitation.URL == nil // naming no mode means forms
}

// elicit asks over the connection, as the older protocols do.
func (x *exchange) elicit(ctx context.Context, question string) (bool, error) {
	answer, err := x.req.Session.Elicit(ctx, approvalParams(question))
	if err != nil {
		return false, clientError{err}
	}
	return saysYes(answer), nil
}

// A clientError keeps a client's own words, which may quote the question, out of the log.
type clientError struct{ error }

func (clientError) Error() string   { return "the client did not answer the elicitation properly" }
func (e clientError) Unwrap() error { return e.error }

// askInResult prepares the question as the call's result, as the 2026-07-28 protocol does.
func (x *exchange) askInResult(p *pass, question string) {
	t := newTicket(p.tool.timeToAnswer())
	t.Rule, t.Shown = p.approvalRule, p.shown()
	res := inputRequiredResult
	res.Content = nil
	res.InputRequests = mcp.InputRequestMap{approvalKey: approvalParams(question)}
	res.RequestState = x.gate.seal(t, x.asSent(p))
	x.question = &res
}

// suspend puts a handler's own state inside a ticket, so that the call can go
// on, once, without being charged or approved again.
func (x *exchange) suspend(p *pass, res *mcp.CallToolResult) *mcp.CallToolResult {
	t := newTicket(resumeTime)
	t.Resume, t.State, t.Approved = true, res.RequestState, p.approved
	t.Asked, t.Round = slices.Collect(maps.Keys(res.InputRequests)), 1
	if p.approvalRule != "" {
		t.Shown = p.shown()
	}
	if p.resumed() {
		t.ChargedAt, t.Policy, t.Round = p.ticket.ChargedAt, p.ticket.Policy, p.ticket.Round+1
	} else if p.storeErr == nil {
		t.ChargedAt, t.Policy = p.chargedAt, p.policy.fingerprint
	}
	suspended := *res
	suspended.RequestState = x.gate.seal(t, x.asSent(p))
	return &suspended
}

func isTicket(state string) bool { return strings.HasPrefix(state, ticketPrefix) }

// redeem returns the ticket that the request brings back. Without a good one,
// the request is a new call, whatever it claims.
func (x *exchange) redeem(p *pass) *ticket {
	if !isTicket(x.req.Params.RequestState) {
		return nil
	}
	t := x.gate.unseal(x.req.Params.RequestState, x.asSent(p))
	switch {
	case t == nil:
		return nil
	case t.Resume:
		// Unanswered, a handler would start over, and each start would be free.
		unanswered := func(key string) bool { return x.req.Params.InputResponses[key] == nil }
		if t.expired() || t.Round > freeRounds || slices.ContainsFunc(t.Asked, unanswered) {
			return nil
		}
		return t
	case x.gate.opts.Approve != nil:
		return nil // this gate does not take the client's word, though a replica with its key may
	}
	answer, _ := x.req.Params.InputResponses[approvalKey].(*mcp.ElicitResult)
	t.Approved = saysYes(answer)
	return t
}

// asSent is the call before any defaults were added to it.
func (x *exchange) asSent(p *pass) Call {
	return Call{Tool: p.Tool, Args: x.req.Params.Arguments, Caller: p.Caller}
}
