package toolgate

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A policySet is the policies in force. A change replaces the whole set, so a
// call sees one policy from start to end.
type policySet struct {
	own      *compiled
	named    map[string]*compiled
	enforces bool // some named policy is not in shadow
}

// choose returns a caller's policy, or nil if there is none.
func (s *policySet) choose(caller *Caller) *compiled {
	switch {
	case caller.Grant == "" && s.enforces:
		return nil // failing to be identified must not be a way into a shadow policy
	case caller.Policy == "":
		return s.own
	}
	return s.named[caller.Policy]
}

func (g *Gate) choosePolicy(p *pass) { p.bind(g.policies.Load().choose(&p.Caller)) }

// SetPolicy replaces the gate's own policy in one step, and keeps all counts.
// Calls that are running end under the policy that admitted them.
// If p is not valid, nothing changes.
func (g *Gate) SetPolicy(p *Policy) error {
	policy, err := compile(p)
	if g.telemetry.countReload(err); err == nil {
		g.install("", policy)
	}
	return err
}

// SetPolicies replaces all of the named policies in one step. [Caller.Policy]
// chooses among them, and a caller whose name is not there is refused. The
// name "" replaces the gate's own policy, which otherwise stays.
//
// A caller who moves to another policy keeps the counts of the limits that the
// two have in common. If any policy is not valid, nothing changes.
func (g *Gate) SetPolicies(named map[string]*Policy) error {
	policies := make(map[string]*compiled, len(named))
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(named)) {
		var err error
		if policies[name], err = compile(named[name]); err != nil {
			errs = append(errs, fmt.Errorf("policy %q: %w", name, err))
		}
	}
	err := errors.Join(errs...)
	if g.telemetry.countReload(err); err == nil {
		g.replace(func(map[string]*compiled) map[string]*compiled { return policies })
	}
	return err
}

// install replaces or adds one policy.
func (g *Gate) install(name string, policy *compiled) {
	g.replace(func(named map[string]*compiled) map[string]*compiled {
		policies := map[string]*compiled{}
		maps.Copy(policies, named)
		policies[name] = policy
		return policies
	})
}

// replace puts in force the policies that change makes from the named ones.
func (g *Gate) replace(change func(named map[string]*compiled) map[string]*compiled) {
	g.replacing.Lock()
	defer g.replacing.Unlock()
	old := g.policies.Load()
	set := &policySet{own: old.own, named: change(old.named)}
	if own := set.named[""]; own != nil {
		set.own = own
		delete(set.named, "")
	}
	for _, policy := range set.named {
		set.enforces = set.enforces || !policy.shadow
	}
	g.policies.Store(set)
}
