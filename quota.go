package toolgate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/counter"
)

// A Quota is the state of one counter, as it bears on one caller.
type Quota struct {
	Rule    string        // a JSON Pointer to the limit; for a shared counter, to one of its uses
	Tool    string        // the tool that the limit stands under; empty for all_tools
	Counter string        // the counter's name, if it has one
	Scope   Scope         // as the policy has it
	Window  time.Duration // 0 for a concurrency cap

	Used, Max int64

	// FreesIn is how long it will be until there is more room than now.
	// It is 0 if nothing is used or Max is 0, and for a concurrency cap.
	FreesIn time.Duration
}

// Quota reads the counters of a caller's policy, and charges nothing. It leaves
// out limits with per, which have a count for each value.
func (g *Gate) Quota(ctx context.Context, caller Caller) ([]Quota, error) {
	limits, err := g.limitsOf(&caller)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(limits, func(a, b *limit) int { return strings.Compare(a.id, b.id) })
	quotas := make([]Quota, 0, len(limits))
	for batch := range slices.Chunk(limits, 128) {
		charges, usage := make([]counter.Charge, len(batch)), make([]counter.Usage, len(batch))
		for i, l := range batch {
			charges[i].Key, _ = l.keyFor(&caller)
		}
		// The first reading gives what is used; the second, when that will be less.
		for range 2 {
			for i, l := range batch {
				charges[i].Max = min(usage[i].Used, l.max) - 1
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			if _, err := g.store.reserve(ctx, charges, usage); err != nil {
				return nil, fmt.Errorf("toolgate: reading counters: %w", err)
			}
		}
		for i, l := range batch {
			q := Quota{Rule: l.at.pointer, Tool: l.tool, Counter: l.name, Scope: l.scope, Window: l.window, Used: usage[i].Used, Max: l.max}
			if l.window != 0 && usage[i].Wait != counter.Never {
				q.FreesIn = roundUp(usage[i].Wait, time.Millisecond)
			}
			quotas = append(quotas, q)
		}
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return strings.Compare(a.Rule, b.Rule) })
	return quotas, nil
}

// Reset clears the counters that are a caller's alone: those of its grant and
// its session. Given rules, each the Rule of a [Quota], it clears exactly those
// instead, even if other callers share them. It never clears a concurrency cap,
// whose calls are still running, or a limit with per.
func (g *Gate) Reset(ctx context.Context, caller Caller, rules ...string) error {
	limits, err := g.limitsOf(&caller)
	if err != nil {
		return err
	}
	limits = slices.DeleteFunc(limits, func(l *limit) bool { return l.window == 0 })
	for _, rule := range rules {
		if !slices.ContainsFunc(limits, func(l *limit) bool { return l.at.pointer == rule }) {
			return fmt.Errorf("toolgate: %q is not the rule of a quota that can be reset", rule)
		}
	}
	for _, l := range limits {
		key, kind := l.keyFor(&caller)
		own := kind == byGrant || kind == byTenantGrant || kind == bySession
		if len(rules) == 0 && !own || len(rules) > 0 && !slices.Contains(rules, l.at.pointer) {
			continue
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := g.store.reset(ctx, key); err != nil {
			return fmt.Errorf("toolgate: clearing the counter of %s: %w", l.at.pointer, err)
		}
	}
	return nil
}

// limitsOf returns a new slice of the limits that have one count for the caller.
func (g *Gate) limitsOf(caller *Caller) ([]*limit, error) {
	if caller.Grant == "" {
		return nil, fmt.Errorf("toolgate: %w", errNoGrant)
	}
	policy := g.policies.Load().choose(caller)
	if policy == nil {
		return nil, fmt.Errorf("toolgate: %w", noSuchPolicy(caller))
	}
	return slices.DeleteFunc(slices.Clone(policy.limits), func(l *limit) bool { return l.per != nil }), nil
}
