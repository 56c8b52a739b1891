package toolgate

import (
	"cmp"
	"sync"

	"github.com/toolgate/toolgate/counter"
)

// A pass is the state of one call on its way through the gate.
// Passes are reused, so nothing that outlives the call may point into one.
type pass struct {
	Call
	via       *exchange // the MCP request; nil for Do
	callerErr error     // why the caller has no grant
	ticket    *ticket   // what the call brought back from an earlier request

	// What the policy makes of the call.
	policy         *compiled
	tool           *tool
	cause          string // the pointer that decided, where the denial does not tell it
	approvalRule   string // the pointer that sends the call for approval
	approvalReason string
	approved       bool
	shadows        []ShadowVerdict
	denial         *Denial

	// How it is charged, and how it ends.
	chargedAt    int64
	storeErr     error
	meter        *meter
	stopRenewing func()
	outcome      Outcome
	noSuchTool   bool
	observation  *observation

	viewed bool // the views hold something
	*scratch
}

// A scratch is the memory that a pass keeps from one call to the next.
type scratch struct {
	enforced, shadowed view
	claims             []claim
	charges            []counter.Charge // one for each claim, then one for the ticket
	usage              []counter.Usage
}

var passes = sync.Pool{New: func() any { return &pass{scratch: new(scratch)} }}

func newPass(call Call) *pass {
	p := passes.Get().(*pass)
	p.Call = call
	return p
}

func (p *pass) free() {
	if p.viewed {
		p.enforced.Clear()
		p.shadowed.Clear()
		p.shadowed.err = nil
	}
	p.claims, p.charges = p.claims[:0], p.charges[:0]
	*p = pass{scratch: p.scratch}
	passes.Put(p)
}

// bind starts judging the call afresh, under a policy that may be nil.
func (p *pass) bind(policy *compiled) {
	p.policy, p.tool = policy, noTool
	if policy != nil {
		p.tool = policy.lookup(p.Tool)
	}
	p.cause, p.approvalRule, p.shadows, p.claims = "", "", nil, p.claims[:0]
}

// noTool stands in where the caller's policy does not exist.
var noTool = &tool{}

// refuse returns d, unless it comes from a shadow part of the policy: then it only records it.
func (p *pass) refuse(shadow bool, d *Denial) *Denial {
	if d == nil || !shadow {
		return d
	}
	p.shadows = append(p.shadows, ShadowVerdict{Code: d.Code, Rule: cmp.Or(p.cause, d.Rule)})
	p.cause = ""
	return nil
}

// needApproval notes a reason to ask. The first one is the one that is shown.
func (p *pass) needApproval(shadow bool, pointer, reason string) {
	if shadow {
		p.shadows = append(p.shadows, ShadowVerdict{Verdict: VerdictApproval, Rule: pointer})
	} else if p.approvalRule == "" {
		p.approvalRule, p.approvalReason = pointer, reason
	}
}

func (p *pass) awaitsApproval() bool { return p.approvalRule != "" && !p.approved }

// resumed reports whether this is a later round of a call whose handler asked for input.
func (p *pass) resumed() bool { return p.ticket != nil && p.ticket.Resume }

func (p *pass) verdict() Verdict {
	switch {
	case p.denial == askedClient, p.denial == nil && p.awaitsApproval():
		return VerdictApproval
	case p.denial != nil:
		return VerdictDeny
	}
	return VerdictAllow
}
