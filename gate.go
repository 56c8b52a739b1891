package toolgate

import (
	"context"
	"encoding/json"
	"sync"
	"sync/atomic"
	"time"
)

// A Gate enforces a policy on tool calls. Make one with [New].
//
// It is safe for concurrent use, and can serve any number of servers. It has
// nothing to close; whoever opened its store closes that.
type Gate struct {
	opts      Options
	born      time.Time
	store     boundedStore
	telemetry *telemetry

	policies  atomic.Pointer[policySet]
	replacing sync.Mutex // held to change policies

	sessions sessionNames
	waiting  waitingCalls
	warnings
}

// A Call is one request to run a tool.
type Call struct {
	Tool   string
	Args   json.RawMessage // empty and null stand for {}
	Caller Caller

	// InputSchema is the tool's JSON Schema. Rules judge its defaults in place
	// of missing arguments, so set it only if the handler applies them too.
	InputSchema json.RawMessage
}

// Do decides a call. If it may run, Do calls fn and returns its error;
// otherwise the error is a [*Denial]. With [Gate.Visible], it puts the gate in front of
// anything: another MCP framework, an HTTP handler, an agent's own loop.
//
// A call that needs approval waits for [Options.Approve]. If fn panics, its
// lease is freed, its charge is kept, and the panic goes on. Do sees no result,
// so max_output_bytes does not apply to it.
func (g *Gate) Do(ctx context.Context, call Call, fn func(context.Context) error) error {
	if ctx := g.shortcut(ctx, &call); ctx != nil {
		return fn(ctx) // the path below would have come to no more than this
	}
	p := newPass(call)
	defer p.free()
	return g.do(ctx, p, fn)
}

// Check answers what [Gate.Do] would decide at this moment. It charges nothing,
// asks nobody and records nothing; a call that would be sent for approval has
// [VerdictApproval].
func (g *Gate) Check(ctx context.Context, call Call) Decision {
	p := newPass(call)
	defer p.free()
	g.choosePolicy(p)
	if p.denial = g.judge(p); p.denial == nil {
		p.denial = g.peek(ctx, p)
	}
	return g.decision(p)
}

// do is the path of every call, from Do, the middleware and the wrappers alike.
func (g *Gate) do(ctx context.Context, p *pass, fn func(context.Context) error) error {
	g.choosePolicy(p)
	ctx = g.observe(ctx, p)
	defer g.record(ctx, p)

	if p.denial = g.admit(ctx, p); p.denial != nil {
		return p.denial
	}
	g.hold(ctx, p)
	defer g.settle(ctx, p)
	return g.run(ctx, p, fn)
}

// admit returns nil once the call has been judged, approved and charged.
func (g *Gate) admit(ctx context.Context, p *pass) *Denial {
	if d := g.takeAnswer(ctx, p); d != nil {
		return d
	}
	if d := g.judge(p); d != nil {
		return d
	}
	p.recheckApproval()
	if p.awaitsApproval() {
		if d := g.peek(ctx, p); d != nil {
			return d // nobody is asked about a call that a limit would refuse
		}
		if d := g.ask(ctx, p); d != nil {
			return d
		}
		g.choosePolicy(p) // it may have changed during the wait
		if d := g.judge(p); d != nil {
			return d
		}
	}
	return g.reserve(ctx, p)
}

// judge applies all of the policy that needs no store and no person.
func (g *Gate) judge(p *pass) *Denial {
	if d := g.checkCaller(p); d != nil {
		return d
	}
	if d := p.applyRules(); d != nil {
		return d
	}
	return p.stakeClaims()
}

// run calls the handler of an admitted call, and notes how it ended.
func (g *Gate) run(ctx context.Context, p *pass, fn func(context.Context) error) error {
	ctx = g.withCall(ctx, p)
	if p.tool.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, p.tool.timeout)
		defer cancel()
	}
	g.observeRun(ctx, p)

	p.outcome = OutcomePanic // unless fn returns
	err := fn(ctx)
	if err != nil {
		p.outcome = OutcomeError
	} else if p.outcome == OutcomePanic { // an MCP result can say more than an error
		p.outcome = OutcomeOK
	}
	return err
}
