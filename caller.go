package toolgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/toolgate/toolgate/internal/printable"
)

// A Caller is who makes a call. Its fields reach the store and the audit log,
// so none should hold a secret.
type Caller struct {
	// Grant is the user or credential that limits count by default.
	// A caller without one is refused.
	Grant string `json:"grant,omitempty"`

	// Tenant is the organisation that the grant belongs to, if any.
	// Grants are counted within their tenant.
	Tenant string `json:"tenant,omitempty"`

	// Session names the connection. For an MCP request, the gate fills it in if
	// it is empty; stateless HTTP has none.
	Session string `json:"session,omitempty"`

	// Scopes is what rules read as caller.scopes.
	Scopes []string `json:"scopes,omitempty"`

	// Policy names one of the policies given to [Gate.SetPolicies].
	// If it is empty, the gate's own applies.
	Policy string `json:"policy,omitempty"`
}

// anonymous is the grant of every caller that has no token.
const anonymous = "anonymous"

// CallerFrom returns the caller of the call in progress, given the context of
// a handler that the gate admitted. Ok is false for any other context, and for
// a caller who was not identified, whom only a shadow policy admits.
func CallerFrom(ctx context.Context) (caller Caller, ok bool) {
	if call := callIn(ctx); call != nil && call.caller.Grant != "" {
		return call.caller, true
	}
	return Caller{}, false
}

// A callContext is the context of an admitted call. A handler may keep it
// after the call has ended, so it holds nothing of the pass.
type callContext struct {
	context.Context
	gate   *Gate
	caller Caller
	meter  *meter
	via    *exchange
}

type callKey struct{}

func (c *callContext) Value(key any) any {
	if key == (callKey{}) {
		return c
	}
	return c.Context.Value(key)
}

func callIn(ctx context.Context) *callContext {
	call, _ := ctx.Value(callKey{}).(*callContext)
	return call
}

func (g *Gate) withCall(ctx context.Context, p *pass) context.Context {
	return &callContext{ctx, g, p.Caller, p.meter, p.via}
}

var errNoGrant = errors.New("the caller has no Grant")

func noSuchPolicy(caller *Caller) error {
	return fmt.Errorf("no policy named %s has been given to SetPolicies", printable.Quote(caller.Policy))
}

// checkCaller refuses a caller who has no grant or no policy.
func (g *Gate) checkCaller(p *pass) *Denial {
	switch {
	case p.Caller.Grant == "":
		err := cmp.Or(p.callerErr, errNoGrant)
		g.warn(&g.callerWarnings, "toolgate: a caller was not identified", err)
		return p.refuse(p.policy != nil && p.policy.shadow,
			&Denial{Code: CodeUnidentified, Message: "The caller could not be identified.", Err: err})
	case p.policy == nil:
		err := noSuchPolicy(&p.Caller)
		g.warn(&g.callerWarnings, "toolgate: a caller has no policy", err)
		return &Denial{Code: CodeNotListed, Message: "No policy allows this caller to use tools.", Err: err}
	}
	return nil
}
