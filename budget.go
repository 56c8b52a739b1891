package toolgate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/counter"
)

// This file holds what limits do while a handler runs, and after it.

const (
	// leaseTTL is how long a place under a concurrency cap outlives a process that dies.
	leaseTTL = 30 * time.Second

	durationMeter = "duration_ms"
)

// ReportUsage adds n to what the call in progress has used of something, such
// as tokens. When the handler returns, the total is charged to each limit with
// increment_from: usage.<name>; if there is none, the report has no effect.
//
// It is an error if n is negative, if name is duration_ms, which the gate
// measures itself, if ctx is not that of a gated call, or if the usage has
// already been charged.
func ReportUsage(ctx context.Context, name string, n int64) error {
	call := callIn(ctx)
	switch {
	case n < 0:
		return fmt.Errorf("toolgate: the usage of %s is negative", name)
	case name == durationMeter:
		return errors.New("toolgate: the gate measures duration_ms itself")
	case call == nil:
		return errors.New("toolgate: the context is not that of a gated call")
	}
	// Calls nest when a handler calls Do, and when one call passes several
	// gates. In each gate, the innermost call that meters the name is charged.
	var charged []*Gate
	for ; call != nil; call = callIn(call.Context) {
		if call.meter == nil || slices.Contains(charged, call.gate) {
			continue
		}
		if metered, err := call.meter.add(name, n); err != nil {
			return err
		} else if metered {
			charged = append(charged, call.gate)
		}
	}
	return nil
}

// A meter adds up one call's usage.
type meter struct {
	started time.Time

	mu     sync.Mutex
	totals map[string]int64 // has a key for each name that is metered
	closed bool
}

func (m *meter) add(name string, n int64) (metered bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	total, metered := m.totals[name]
	if metered && m.closed {
		return true, fmt.Errorf("toolgate: the call has ended, so its usage of %s has been charged", name)
	}
	if metered {
		m.totals[name] = min(total+min(n, counter.MaxAmount), counter.MaxAmount)
	}
	return metered, nil
}

func (m *meter) close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.totals[durationMeter] = roundUp(time.Since(m.started), time.Millisecond).Milliseconds()
}

// hold starts what the call's limits need while its handler runs.
func (g *Gate) hold(ctx context.Context, p *pass) {
	var leases []counter.Charge
	for i := range p.claims {
		switch c := &p.claims[i]; {
		case c.window == 0:
			leases = append(leases, counter.Charge{Key: c.key, Slot: p.charges[i].Slot, Max: counter.Unlimited, TTL: leaseTTL})
		case c.meter != "":
			if p.meter == nil {
				p.meter = &meter{started: time.Now(), totals: map[string]int64{}}
			}
			p.meter.totals[c.meter] = 0
		}
	}
	if leases != nil {
		p.stopRenewing = g.renew(ctx, leases)
	}
}

// renew keeps leases alive until it is stopped. A renewal that arrives after
// the release does no harm, since a charge of 0 creates nothing.
func (g *Gate) renew(ctx context.Context, leases []counter.Charge) (stop func()) {
	stopped := make(chan struct{})
	timer := time.AfterFunc(leaseTTL/6, func() {
		ticker := time.NewTicker(leaseTTL / 6)
		defer ticker.Stop()
		for usage := make([]counter.Usage, len(leases)); ; {
			if _, err := g.store.reserve(ctx, leases, usage); err != nil {
				g.warn(&g.settleWarnings, "toolgate: the counter store failed; a running call may lose its lease", err)
			}
			select {
			case <-stopped:
				return
			case <-ticker.C:
			}
		}
	})
	return func() {
		timer.Stop()
		close(stopped)
	}
}

// settle charges what the handler used, then gives back its leases and refunds.
// In that order, the next call under a concurrency cap sees this one's usage.
func (g *Gate) settle(ctx context.Context, p *pass) {
	if p.meter != nil {
		g.chargeUsage(ctx, p)
	}
	if p.stopRenewing != nil {
		p.stopRenewing()
	}
	var returns []counter.Charge
	for i := range p.claims {
		c, charge := &p.claims[i], p.charges[i]
		if c.window != 0 && (c.meter != "" || !p.refunds(c) || p.storeErr != nil) {
			continue
		}
		if c.window != 0 && p.resumed() && p.ticket.Policy == p.policy.fingerprint {
			charge.Amount = c.need
			charge.Slot, charge.TTL = c.slotAt(p.ticket.ChargedAt)
		}
		returns = append(returns, charge)
	}
	if returns != nil {
		g.settled(p, g.store.release(ctx, returns))
	}
}

// refunds reports whether the call, now that it has ended, costs nothing on a limit.
func (p *pass) refunds(c *claim) bool {
	return p.noSuchTool || c.refund && p.outcome == OutcomeError
}

func (g *Gate) chargeUsage(ctx context.Context, p *pass) {
	p.meter.close()
	now := g.now(p.tool)
	var charges []counter.Charge
	for i := range p.claims {
		if c := &p.claims[i]; c.meter != "" && p.meter.totals[c.meter] > 0 && !p.refunds(c) {
			charge := counter.Charge{Key: c.key, Amount: p.meter.totals[c.meter], Max: counter.Unlimited}
			charge.Slot, charge.TTL = c.slotAt(now)
			charges = append(charges, charge)
		}
	}
	if charges != nil {
		_, err := g.store.reserve(ctx, charges, make([]counter.Usage, len(charges)))
		g.settled(p, err)
	}
}

func (g *Gate) settled(p *pass, err error) {
	if err != nil {
		p.storeErr = err
		g.warn(&g.settleWarnings, "toolgate: the counter store failed; a call's usage, refund or lease was not settled", err)
	}
}
