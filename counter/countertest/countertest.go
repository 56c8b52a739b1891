// Package countertest tests implementations of [counter.Store].
package countertest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolgate/toolgate/counter"
)

// TestStore checks that store keeps the contract of [counter.Store]. The error
// has a line for each rule that was broken, which states the rule and what was
// seen.
//
// Replicas are further stores on the same storage, such as other processes
// would have. Calls are spread over all of them, which catches a store that
// locks or caches within one process.
//
// The test takes a few seconds, since it waits for slots to expire. It writes
// counters with random names, which live for up to [counter.MaxTTL], so give
// it storage that can be thrown away. If ctx ends, the remaining rules fail.
func TestStore(ctx context.Context, store counter.Store, replicas ...counter.Store) error {
	stores := append([]counter.Store{store}, replicas...)
	var broken []error
	for _, rule := range rules {
		t := &trial{ctx: ctx, stores: stores, name: rand.Text()}
		t.run(func() { rule.check(t) })
		if t.fault != nil {
			broken = append(broken, fmt.Errorf("broken rule: %s: %w", rule.text, t.fault))
		}
	}
	return errors.Join(broken...)
}

// A trial is the check of one rule. It keeps the first fault.
type trial struct {
	ctx    context.Context
	stores []counter.Store
	name   string // begins the name of every counter
	calls  atomic.Uint64
	once   sync.Once
	fault  error
}

// failf records a fault and, by a panic that run recovers, ends the check.
func (t *trial) failf(format string, args ...any) {
	t.once.Do(func() { t.fault = fmt.Errorf(format, args...) })
	panic(t)
}

func (t *trial) run(check func()) {
	defer func() {
		if p := recover(); p != nil {
			t.once.Do(func() { t.fault = fmt.Errorf("the store panicked: %v", p) })
		}
	}()
	check()
}

// race calls fn(0) to fn(n-1) at the same moment, and waits for them.
func (t *trial) race(n int, fn func(i int)) {
	var wg sync.WaitGroup
	start := make(chan struct{})
	for i := range n {
		wg.Go(func() {
			<-start
			t.run(func() { fn(i) })
		})
	}
	close(start)
	wg.Wait()
	if t.fault != nil {
		panic(t)
	}
}

func (t *trial) store() counter.Store {
	return t.stores[t.calls.Add(1)%uint64(len(t.stores))]
}

// charge returns a charge that lives for an hour.
func (t *trial) charge(subject string, slot, amount, limit int64) counter.Charge {
	return counter.Charge{Key: t.key(subject), Slot: slot, Amount: amount, Max: limit, TTL: time.Hour}
}

func (t *trial) key(subject string) counter.Key {
	return counter.Key{Counter: t.name, Subject: subject}
}

func (t *trial) reserve(charges ...counter.Charge) (bool, []counter.Usage) {
	// The usage starts out wrong, to catch a store that does not set it.
	usage := slices.Repeat([]counter.Usage{{Used: -1, Wait: -1}}, len(charges))
	lent := slices.Clone(charges)
	ok, err := t.store().Reserve(t.ctx, lent, usage)
	if err != nil {
		t.failf("Reserve(%s): %w", describe(charges), err)
	}
	if !slices.Equal(lent, charges) {
		t.failf("Reserve(%s) changed its charges", describe(charges))
	}
	clear(lent) // to catch a store that keeps it
	fits := true
	for _, u := range usage {
		if u.Used < 0 || u.Wait < 0 {
			t.failf("Reserve(%s) left a usage unset or negative: %+v", describe(charges), usage)
		}
		fits = fits && u.Wait == 0
	}
	if ok != fits {
		t.failf("Reserve(%s) returned %t with the usage %+v", describe(charges), ok, usage)
	}
	return ok, usage
}

func (t *trial) admit(charges ...counter.Charge) []counter.Usage {
	ok, usage := t.reserve(charges...)
	if !ok {
		t.failf("Reserve(%s) was refused with the usage %+v", describe(charges), usage)
	}
	return usage
}

func (t *trial) refuse(charges ...counter.Charge) []counter.Usage {
	ok, usage := t.reserve(charges...)
	if ok {
		t.failf("Reserve(%s) was admitted with the usage %+v", describe(charges), usage)
	}
	return usage
}

func (t *trial) release(charges ...counter.Charge) {
	if err := t.store().Release(t.ctx, slices.Clone(charges)); err != nil {
		t.failf("Release(%s): %w", describe(charges), err)
	}
}

func (t *trial) reset(key counter.Key) {
	if err := t.store().Reset(t.ctx, key); err != nil {
		t.failf("Reset(%.40q): %w", key.Subject, err)
	}
}

func (t *trial) used(key counter.Key) int64 {
	return t.admit(counter.Charge{Key: key, Max: counter.Unlimited})[0].Used
}

func (t *trial) holds(subject string, want int64) {
	t.equal(fmt.Sprintf("the sum of counter %q", subject), t.used(t.key(subject)), want)
}

func (t *trial) equal(what string, got, want int64) {
	if got != want {
		t.failf("%s is %d, want %d", what, got, want)
	}
}

// waits checks that c is refused for about the time want, which is half an hour or more.
func (t *trial) waits(c counter.Charge, want time.Duration) {
	const slack = time.Minute
	if got := t.refuse(c)[0].Wait; got-want > slack || want-got > slack {
		t.failf("Reserve(%s) has a Wait of %v, want %v", describe([]counter.Charge{c}), got, want)
	}
}

// fallsTo waits for slots of a brief life to expire, which must leave the sum want.
func (t *trial) fallsTo(subject string, want int64) {
	for deadline := time.Now().Add(10 * time.Second); t.used(t.key(subject)) > want && time.Now().Before(deadline); {
		time.Sleep(10 * time.Millisecond)
	}
	t.holds(subject, want)
}

func describe(charges []counter.Charge) (s string) {
	for _, c := range charges {
		s += fmt.Sprintf("{%.40q Slot:%d Amount:%d Max:%d TTL:%v}", c.Key.Subject, c.Slot, c.Amount, c.Max, c.TTL)
	}
	return s
}
