package toolgate

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/document"
	"github.com/toolgate/toolgate/internal/rule"
)

// slotsPerWindow is how finely a sliding window moves: capacity returns at most one slot late.
const slotsPerWindow = 60

// A claim is what one call needs from one limit.
type claim struct {
	*limit
	key  counter.Key
	need int64 // the room that it takes to be admitted
}

// Each kind of subject has counters of its own, so that a tenant, a session
// and a grant with the same name never share a count.
const (
	byGrant = iota
	byTenantGrant
	bySession
	byTenant
	byPolicy
	byNobody
	subjectKinds
)

var subjectSuffixes = [subjectKinds]string{"grant", "tenant-grant", "session", "tenant", "policy", "global"}

func (l *limit) keyFor(c *Caller) (key counter.Key, kind int) {
	switch {
	case l.scope == ScopeGlobal:
		kind = byNobody
	case l.scope == ScopePolicy:
		kind, key.Subject = byPolicy, c.Policy
	case l.scope == ScopeSession && c.Session != "":
		kind, key.Subject = bySession, c.Session
	case l.scope == ScopeTenant && c.Tenant != "":
		kind, key.Subject = byTenant, c.Tenant
	case c.Tenant != "":
		kind, key.Subject = byTenantGrant, strconv.Itoa(len(c.Tenant))+":"+c.Tenant+":"+c.Grant
	default:
		kind, key.Subject = byGrant, c.Grant
	}
	key.Counter = l.names[kind]
	return key, kind
}

// slotAt returns the slot for a charge made at a Unix time in nanoseconds, and how long it must live.
func (l *limit) slotAt(now int64) (slot int64, ttl time.Duration) {
	width, linger, origin := int64(l.window/slotsPerWindow), l.window, int64(0)
	if l.fixed {
		width, linger = int64(l.window), 0
		if l.window%document.Week == 0 {
			origin = int64(-3 * document.Day) // the Monday before 1970
		}
	}
	into := (now - origin) % width
	return max(now-into, 0) / int64(time.Millisecond), time.Duration(width-into) + linger
}

// stakeClaims works out which limits apply to the call, and what it costs on each.
func (p *pass) stakeClaims() *Denial {
	for _, l := range p.tool.limits {
		c := claim{limit: l, need: l.cost}
		c.key, _ = l.keyFor(&p.Caller)
		if l.dependsOnCall() {
			applies, d := p.tailor(&c)
			if d := p.refuse(l.shadow, d); d != nil {
				return d
			}
			if !applies {
				continue
			}
		}
		p.claims = append(p.claims, c)
	}
	return nil
}

func (l *limit) dependsOnCall() bool { return l.when != nil || l.per != nil || l.costFrom != nil }

// tailor fits a claim to what the call holds.
func (p *pass) tailor(c *claim) (applies bool, _ *Denial) {
	doc, d := p.viewFor(&c.reading, c.at.pointer)
	if d != nil {
		return false, d
	}
	switch result := rule.All(c.when, doc, false); result.Truth {
	case rule.Unknown:
		return false, p.invalid(c.at.pointer, result.String())
	case rule.False:
		return false, nil
	}
	if c.costFrom != nil {
		cost := doc.Get(c.costFrom)
		if cost.Kind != args.Number || cost.Num < 0 || cost.Huge() {
			return false, p.invalid(c.at.pointer, c.costFrom.Text+" is its cost, so expected a number from 0 to 2^53-1")
		}
		if c.need = int64(math.Ceil(cost.Num)); c.max == 0 {
			c.need = 1 // a max of 0 admits nothing, not even what is free
		}
	}
	if c.per != nil {
		c.key.Subject = args.ShortDigest(doc.Get(c.per).Raw, false) + ":" + c.key.Subject
	}
	return true, nil
}

// peek reports what the limits would say now, and charges nothing.
func (g *Gate) peek(ctx context.Context, p *pass) *Denial {
	g.prepareCharges(p)
	for i := range p.charges {
		c := &p.charges[i]
		if c.Max != counter.Unlimited {
			c.Max -= c.Amount
		}
		c.Amount, c.TTL = 0, 0
	}
	return g.submit(ctx, p)
}

var errTooSlow = errors.New("the store answers more slowly than a fixed window passes")

// reserve charges the call on all of its limits, or on none.
func (g *Gate) reserve(ctx context.Context, p *pass) *Denial {
	for shadows, tries := len(p.shadows), 0; tries < 3; tries++ {
		p.shadows = p.shadows[:shadows]
		g.prepareCharges(p)
		if d := g.submit(ctx, p); d != nil || !p.tool.calendar || p.storeErr != nil || !p.outlivedWindow() {
			return d
		}
		// A window ended while the charge was on its way, so it would count in neither.
		if err := g.store.release(ctx, p.charges); err != nil {
			return g.storeFailed(p, err)
		}
	}
	return g.storeFailed(p, errTooSlow)
}

func (p *pass) outlivedWindow() bool {
	elapsed := time.Duration(time.Now().UnixNano() - p.chargedAt)
	for i := range p.claims {
		if c := &p.charges[i]; p.claims[i].fixed && c.Amount > 0 && c.TTL <= elapsed {
			return true
		}
	}
	return false
}

// now is the Unix time in nanoseconds. Only calendar windows need the slower wall clock.
func (g *Gate) now(t *tool) int64 {
	if t.calendar {
		return time.Now().UnixNano()
	}
	return g.born.UnixNano() + int64(time.Since(g.born))
}

// prepareCharges makes one charge for each claim, and a last one that spends the call's ticket.
func (g *Gate) prepareCharges(p *pass) {
	p.charges = p.charges[:0]
	if len(p.claims) > 0 {
		p.chargedAt = g.now(p.tool)
	}
	for i := range p.claims {
		c := &p.claims[i]
		charge := counter.Charge{Key: c.key, Max: c.max}
		switch {
		case c.window == 0:
			charge.Amount, charge.Slot, charge.TTL = 1, rand.Int64N(counter.MaxAmount), leaseTTL
		case c.meter != "":
			charge.Max -= c.need
		case p.resumed():
			charge.Max = counter.Unlimited // its first round has paid
		default:
			charge.Amount = c.need
			charge.Slot, charge.TTL = c.slotAt(p.chargedAt)
		}
		if c.shadow {
			charge.Max = counter.Unlimited
		}
		p.charges = append(p.charges, charge)
	}
	if p.ticket != nil {
		charge := p.ticket.spend()
		if p.policy.shadow {
			charge.Max = counter.Unlimited
		}
		p.charges = append(p.charges, charge)
	}
}

// submit takes the charges to the store, and turns its answer into a verdict.
func (g *Gate) submit(ctx context.Context, p *pass) *Denial {
	if len(p.charges) == 0 {
		return nil
	}
	p.usage = append(p.usage[:0], make([]counter.Usage, len(p.charges))...)
	ok, err := g.store.reserve(ctx, p.charges, p.usage)
	if p.storeErr = nil; err != nil {
		return g.storeFailed(p, err)
	}
	for i := range p.claims {
		if c := &p.claims[i]; c.shadow && !p.resumed() && p.usage[i].Used+c.need > c.max {
			p.shadows = append(p.shadows, ShadowVerdict{Code: c.code(), Rule: c.at.pointer})
		}
	}
	if ok {
		return nil
	}
	return p.overLimit()
}

// overLimit names the limit with the longest wait. A full concurrency cap has
// no wait to give, so it is named only if no limit is spent.
func (p *pass) overLimit() *Denial {
	if p.ticket != nil && p.usage[len(p.claims)].Wait != 0 {
		return p.ticket.spent()
	}
	var worst *claim
	var longest time.Duration
	for i := range p.claims {
		c, wait := &p.claims[i], p.usage[i].Wait
		if wait == 0 {
			continue
		}
		if c.window == 0 && wait != counter.Never {
			wait = 0
		}
		if worst == nil || wait > longest {
			worst, longest = c, wait
		}
	}
	if worst == nil {
		return storeUnavailable(errors.New("the store refused charges that all fit"))
	}
	d := &Denial{Code: worst.code(), Rule: worst.at.pointer, Message: worst.sentence()}
	if longest != counter.Never {
		d.RetryAfter = roundUp(longest, time.Millisecond)
	}
	return d
}

func (l *limit) code() Code {
	if l.window == 0 {
		return CodeTooManyRunning
	}
	return CodeRateLimited
}

// storeFailed refuses the call, unless the gate fails open or only shadow limits
// were at stake. An approval is never taken on trust, since it could be a replay.
func (g *Gate) storeFailed(p *pass, err error) *Denial {
	p.storeErr = err
	enforced := p.ticket != nil && !p.policy.shadow
	for i := range p.claims {
		enforced = enforced || !p.claims[i].shadow
	}
	switch {
	case !enforced:
		p.shadows = append(p.shadows, ShadowVerdict{Code: CodeStoreUnavailable})
	case !g.opts.FailOpen, p.ticket != nil && p.ticket.Approved:
		g.warn(&g.storeWarnings, "toolgate: the counter store failed; refusing calls that it must count", err)
		return storeUnavailable(err)
	}
	g.warn(&g.storeWarnings, "toolgate: the counter store failed; calls are running uncounted", err)
	return nil
}

func storeUnavailable(cause error) *Denial {
	return &Denial{Code: CodeStoreUnavailable, Message: "The call could not be counted, so it did not run. Try again later.", Err: cause}
}

func roundUp(d, unit time.Duration) time.Duration { return (d + unit - 1).Truncate(unit) }
