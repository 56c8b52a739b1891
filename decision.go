package toolgate

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

// A Decision is what the gate made of one call. The zero Decision is a denial.
type Decision struct {
	Caller Caller
	Tool   string          // as the agent sent it
	Args   json.RawMessage // nil unless Options.RecordArgs is set

	Verdict Verdict
	Denial  *Denial // set for VerdictDeny

	// Rule is a JSON Pointer to the part of the policy that refused the call or
	// sent it for approval. Unlike Denial.Rule, it tells what hid a tool.
	Rule string

	Approved    bool            // somebody approved the call
	Shadow      []ShadowVerdict // what shadow rules and limits would have done
	Fingerprint string          // a hash of the one policy that decided

	Outcome  Outcome
	Duration time.Duration // of the whole call, with its approval and its handler

	// StoreErr is set if the store failed. With VerdictAllow, the call ran
	// uncounted, or was not settled afterwards.
	StoreErr error
}

// A ShadowVerdict is what a part of the policy would have done, were it not in shadow.
type ShadowVerdict struct {
	Verdict Verdict `json:"verdict"`
	Code    Code    `json:"code,omitempty"` // set for VerdictDeny
	Rule    string  `json:"rule,omitempty"`
}

// A Verdict says whether a call may run.
type Verdict uint8

// The verdicts.
const (
	VerdictDeny Verdict = iota
	VerdictAllow

	// VerdictApproval means that the call needs an answer which it does not
	// have yet. Where a client brings the answer in a second request, that
	// request has a Decision of its own.
	VerdictApproval
)

var verdictNames = []string{"deny", "allow", "approval"}

// String returns deny, allow or approval.
func (v Verdict) String() string {
	if int(v) >= len(verdictNames) {
		return fmt.Sprintf("Verdict(%d)", uint8(v))
	}
	return verdictNames[v]
}

// MarshalText returns the verdict's name.
func (v Verdict) MarshalText() ([]byte, error) { return []byte(v.String()), nil }

// UnmarshalText reads a verdict's name.
func (v *Verdict) UnmarshalText(text []byte) error {
	i := slices.Index(verdictNames, string(text))
	if i < 0 {
		return fmt.Errorf("unknown verdict %q; use allow, deny or approval", text)
	}
	*v = Verdict(i)
	return nil
}

// An Outcome says how a call's handler ended.
type Outcome string

// The outcomes. That of a call which did not run is empty.
const (
	OutcomeOK            Outcome = "ok"
	OutcomeError         Outcome = "error" // an error, or a result with isError
	OutcomePanic         Outcome = "panic"
	OutcomeInputRequired Outcome = "input_required" // the handler asked the client for input
)

func (g *Gate) decision(p *pass) Decision {
	d := Decision{
		Caller:   p.Caller,
		Tool:     p.Tool,
		Verdict:  p.verdict(),
		Rule:     p.approvalRule,
		Approved: p.approved,
		Shadow:   p.shadows,
		Outcome:  p.outcome,
		StoreErr: p.storeErr,
	}
	if d.Verdict == VerdictDeny {
		denial := *p.denial // a copy, so that a hook cannot change what the agent is told
		d.Denial, d.Rule = &denial, cmp.Or(p.cause, denial.Rule)
	}
	if p.policy != nil {
		d.Fingerprint = p.policy.fingerprint
	}
	if g.opts.RecordArgs {
		d.Args = p.Args
	}
	return d
}

// record reports a call that has ended, to the telemetry and the hook.
func (g *Gate) record(ctx context.Context, p *pass) {
	if p.observation == nil {
		return
	}
	d := g.decision(p)
	d.Duration = time.Since(p.observation.started)
	g.telemetry.finish(ctx, p, &d)
	if err := g.callHook(ctx, d); err != nil {
		g.warn(&g.hookWarnings, "toolgate: Options.OnDecision panicked", err)
	}
}

func (g *Gate) callHook(ctx context.Context, d Decision) (err error) {
	if g.opts.OnDecision != nil {
		defer catch(&err)
		g.opts.OnDecision(context.WithoutCancel(ctx), d)
	}
	return nil
}
