package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/args"
)

// An ApprovalRequest is a call that waits for [Options.Approve].
// Tool and Args come from the agent: show them as text, never as markup.
type ApprovalRequest struct {
	Caller Caller
	Tool   string
	Args   json.RawMessage // an object with no key repeated, and with the schema's defaults
	Rule   string          // a JSON Pointer to the part of the policy that asks
	Reason string          // why, in the policy's words; it may be empty

	// Question is the tool, the reason and the arguments as plain text for a
	// person. It spells out characters that could hide or reorder text, and
	// says where it leaves something out.
	Question string
}

func (t *tool) timeToAnswer() time.Duration { return cmp.Or(t.approvalTimeout, 5*time.Minute) }

// askedClient stands in for a denial when the question has gone to the client
// as the call's result. The answer will come as another request.
var askedClient = &Denial{Code: CodeApprovalUnavailable, Message: "The call is waiting for approval."}

var (
	errNoApprover     = errors.New("a call from Do needs approval, and Options.Approve is not set")
	errCannotAsk      = errors.New("the client does not support form elicitation, and Options.Approve is not set")
	errTooManyWaiting = errors.New("the caller has reached Options.MaxPendingApprovals")
)

// ask returns nil if the call is approved.
func (g *Gate) ask(ctx context.Context, p *pass) *Denial {
	if p.via != nil && p.via.passesForHidden(p) {
		return p.notListed("/default")
	}
	if p.observation != nil {
		defer func(asked time.Time) { p.observation.waited += time.Since(asked) }(time.Now())
	}
	request := ApprovalRequest{
		Caller: p.Caller, Tool: p.Tool, Args: slices.Clone(p.Args), Rule: p.approvalRule, Reason: p.approvalReason,
		Question: question(p.Tool, p.approvalReason, p.enforced.Raw()),
	}
	if p.enforced.Raw() == "{}" {
		request.Args = json.RawMessage("{}")
	}
	waitCtx, cancel := context.WithTimeout(ctx, p.tool.timeToAnswer())
	defer cancel()

	var yes bool
	var err error
	switch {
	case g.opts.Approve != nil:
		yes, err = g.askApprover(waitCtx, request)
	case p.via == nil:
		err = errNoApprover
	case !p.via.canElicit():
		err = errCannotAsk
	case p.via.modern():
		p.via.askInResult(p, request.Question)
		return askedClient
	default:
		yes, err = p.via.elicit(waitCtx, request.Question)
	}

	switch {
	case ctx.Err() != nil:
		return p.unapproved(CodeApprovalUnavailable, "was cancelled while it waited for approval", ctx.Err())
	case waitCtx.Err() != nil:
		return p.unapproved(CodeApprovalTimeout, "was not approved in time", nil)
	case errors.Is(err, errTooManyWaiting):
		return p.unapproved(CodeApprovalUnavailable, "needs approval, and too many of this caller's calls are waiting already", err)
	case err != nil:
		g.warn(&g.approvalWarnings, "toolgate: a call was refused because nobody could be asked to approve it", err)
		return p.unapproved(CodeApprovalUnavailable, "needs approval, and nobody could be asked", err)
	case !yes:
		return p.unapproved(CodeApprovalDeclined, "was declined", nil)
	}
	p.approved = true
	return nil
}

func (p *pass) unapproved(code Code, what string, err error) *Denial {
	return &Denial{Code: code, Rule: p.approvalRule, Message: "The call to " + p.toolName() + " " + what + ".", Err: err}
}

// takeAnswer acts on the answer that a second request brings.
func (g *Gate) takeAnswer(ctx context.Context, p *pass) *Denial {
	t := p.ticket
	if t == nil {
		return nil
	}
	p.approved = t.Approved && !t.expired()
	if t.Resume || p.approved {
		return nil
	}
	p.approvalRule = t.Rule
	if t.expired() {
		return p.unapproved(CodeApprovalTimeout, "was not approved in time", nil)
	}
	// The ticket is spent, so that the no cannot be followed by a yes.
	_, err := g.store.reserve(ctx, []counter.Charge{t.spend()}, make([]counter.Usage, 1))
	g.settled(p, err)
	return p.unapproved(CodeApprovalDeclined, "was declined", nil)
}

// shown returns a hash of the arguments of a call that needs approval.
func (p *pass) shown() string { return args.ShortDigest(p.enforced.Raw(), true) }

// recheckApproval drops an approval from an earlier request if the tool's defaults have changed since.
func (p *pass) recheckApproval() {
	if p.approved && p.approvalRule != "" && p.ticket.Shown != p.shown() {
		p.approved = false
	}
}

func (g *Gate) askApprover(ctx context.Context, request ApprovalRequest) (bool, error) {
	who := grantOf(&request.Caller)
	if !g.waiting.enter(who, g.opts.MaxPendingApprovals) {
		return false, errTooManyWaiting
	}
	return await(ctx, func(ctx context.Context) (bool, error) {
		defer g.waiting.leave(who) // not before Approve returns, so that one that hangs cannot pile up
		return g.opts.Approve(ctx, request)
	})
}

// A grant is a caller's identity, across sessions and policies.
type grant struct{ tenant, name string }

func grantOf(c *Caller) grant { return grant{c.Tenant, c.Grant} }

// waitingCalls counts the calls that wait for Options.Approve.
type waitingCalls struct {
	mu     sync.Mutex
	counts map[grant]int
}

func (w *waitingCalls) enter(who grant, most int) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts[who] >= most {
		return false
	}
	if w.counts == nil {
		w.counts = map[grant]int{}
	}
	w.counts[who]++
	return true
}

func (w *waitingCalls) leave(who grant) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.counts[who]--; w.counts[who] == 0 {
		delete(w.counts, who)
	}
}
