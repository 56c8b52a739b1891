package toolgate

import (
	"context"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/args"
)

// shortcut admits a call for which the whole path comes to one charge in
// memory, and returns the context for its handler. For any other call it
// returns nil and has changed nothing, so every refusal takes the full path.
// A property test holds the two equal.
func (g *Gate) shortcut(ctx context.Context, call *Call) context.Context {
	if g.store.memory == nil || call.Caller.Grant == "" || g.opts.OnDecision != nil || g.telemetry.tracing() || g.telemetry.measuring() {
		return nil
	}
	policy := g.policies.Load().choose(&call.Caller)
	if policy == nil {
		return nil
	}
	t := policy.lookup(call.Tool)
	if !t.onlyRate || args.CheckLimits(call.Args) != nil {
		return nil
	}
	l := t.limits[0]
	charge := [1]counter.Charge{{Amount: l.cost, Max: l.max}}
	charge[0].Key, _ = l.keyFor(&call.Caller)
	charge[0].Slot, charge[0].TTL = l.slotAt(g.now(t))
	var usage [1]counter.Usage
	if ok, _ := g.store.memory.Reserve(ctx, charge[:], usage[:]); !ok {
		return nil
	}
	if c := &call.Caller; c.Tenant == "" && c.Session == "" && c.Scopes == nil && c.Policy == "" {
		return &grantContext{ctx, c.Grant}
	}
	return &callContext{Context: ctx, gate: g, caller: call.Caller}
}

// hasOnlyRate reports whether a listed tool's whole policy is one plain limit.
func (t *tool) hasOnlyRate() bool {
	if !t.listed || t.hiddenBy != "" || t.action != ActionAllow || len(t.rules) > 0 || t.timeout != 0 || len(t.limits) != 1 {
		return false
	}
	l := t.limits[0]
	return l.window != 0 && !l.fixed && !l.shadow && !l.refund && l.meter == "" && !l.dependsOnCall()
}

// A grantContext stands for the callContext of a caller who has only a grant.
// It is the call's one allocation, so a quarter of the size is worth having.
type grantContext struct {
	context.Context
	grant string
}

func (c *grantContext) Value(key any) any {
	if key == (callKey{}) {
		return &callContext{Context: c.Context, caller: Caller{Grant: c.grant}}
	}
	return c.Context.Value(key)
}
