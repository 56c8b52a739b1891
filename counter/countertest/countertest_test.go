package countertest

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate/counter"
)

type (
	charges = []counter.Charge
	usages  = []counter.Usage
)

// A faulty store is a memory store with some of its behaviour replaced.
type faulty struct {
	*counter.Memory
	edit    func(*counter.Charge) // changes each valid charge on its way in
	reserve func(context.Context, *counter.Memory, charges, usages) (bool, error)
	release func(context.Context, *counter.Memory, charges) error
	reset   func() error
}

func (f faulty) edited(cs charges) charges {
	cs = slices.Clone(cs)
	if f.edit != nil && counter.Validate(cs) == nil {
		for i := range cs {
			f.edit(&cs[i])
		}
	}
	return cs
}

func (f faulty) Reserve(ctx context.Context, cs charges, us usages) (bool, error) {
	if f.reserve != nil && len(us) == len(cs) && counter.Validate(cs) == nil {
		return f.reserve(ctx, f.Memory, cs, us)
	}
	return f.Memory.Reserve(ctx, f.edited(cs), us)
}

func (f faulty) Release(ctx context.Context, cs charges) error {
	if f.release != nil {
		return f.release(ctx, f.Memory, cs)
	}
	return f.Memory.Release(ctx, f.edited(cs))
}

func (f faulty) Reset(ctx context.Context, key counter.Key) error {
	if f.reset != nil {
		return f.reset()
	}
	return f.Memory.Reset(ctx, f.edited(charges{{Key: key}})[0].Key)
}

// misreporting returns a store that changes each usage on its way out.
func misreporting(edit func(counter.Charge, *counter.Usage)) faulty {
	return faulty{reserve: func(ctx context.Context, m *counter.Memory, cs charges, us usages) (bool, error) {
		ok, err := m.Reserve(ctx, cs, us)
		for i := range us {
			edit(cs[i], &us[i])
		}
		return ok, err
	}}
}

// racing returns a store that checks and then charges, with no lock between
// the two, when the first counter is fresh or when it is not.
func racing(fresh bool) faulty {
	return faulty{reserve: func(ctx context.Context, m *counter.Memory, cs charges, us usages) (bool, error) {
		if len(cs) != 1 || cs[0].Amount != 1 || cs[0].Max < 1 {
			return m.Reserve(ctx, cs, us)
		}
		check, force := cs[0], cs[0]
		check.Amount, check.TTL, check.Max, force.Max = 0, 0, check.Max-1, counter.Unlimited
		if ok, _ := m.Reserve(ctx, charges{check}, us); !ok || (us[0].Used == 0) != fresh {
			return m.Reserve(ctx, cs, us)
		}
		time.Sleep(time.Millisecond)
		return m.Reserve(ctx, charges{force}, us)
	}}
}

func oneByOne(ctx context.Context, m *counter.Memory, cs charges, us usages) (bool, error) {
	all := true
	for i := range cs {
		ok, _ := m.Reserve(ctx, cs[i:i+1], us[i:i+1])
		all = all && ok
	}
	return all, nil
}

func TestBrokenStores(t *testing.T) {
	var releasing sync.Mutex
	var placeholders sync.Map
	tests := []struct {
		name  string
		store faulty
		rule  string
		alone bool // no other rule may be blamed
	}{
		{name: "admits one too many", rule: "a charge fits while", store: faulty{edit: func(c *counter.Charge) {
			if c.Max > 0 && c.Max < counter.MaxAmount {
				c.Max++
			}
		}}},
		{name: "reports the sum afterwards", rule: "Used is the sum before", store: misreporting(func(c counter.Charge, u *counter.Usage) { u.Used += c.Amount })},
		{name: "reserves one by one", rule: "Reserve applies every charge or none", alone: true, store: faulty{reserve: oneByOne}},
		{name: "guesses the wait", rule: "Wait is the time", store: misreporting(func(c counter.Charge, u *counter.Usage) {
			if u.Wait != counter.Never {
				u.Wait = min(u.Wait, c.TTL)
			}
		})},
		{name: "never says never", rule: "a charge that cannot fit", alone: true, store: misreporting(func(_ counter.Charge, u *counter.Usage) { u.Wait = min(u.Wait, counter.MaxTTL) })},
		{name: "counts in 32 bits", rule: "amounts are exact", alone: true, store: faulty{edit: func(c *counter.Charge) { c.Amount = int64(uint32(c.Amount)) }}},
		{name: "keeps empty slots", rule: "a charge of 0 creates nothing", store: faulty{edit: func(c *counter.Charge) {
			if c.Amount == 0 {
				placeholders.Store(c.Key, c.TTL)
			} else if ttl, ok := placeholders.Load(c.Key); ok {
				c.TTL = max(c.TTL, ttl.(time.Duration))
			}
		}}},
		{name: "ignores renewals", rule: "a TTL lengthens", alone: true, store: faulty{edit: func(c *counter.Charge) {
			if c.Amount == 0 {
				c.TTL = 0
			}
		}}},
		{name: "expires late", rule: "a slot lives for its TTL", alone: true, store: faulty{edit: func(c *counter.Charge) {
			if c.TTL > 0 {
				c.TTL = max(c.TTL, time.Minute)
			}
		}}},
		{name: "expires early", rule: "a slot lives for its TTL", alone: true, store: faulty{edit: func(c *counter.Charge) {
			if c.TTL > 0 {
				c.TTL -= 100 * time.Millisecond
			}
		}}},
		{name: "releases from any slot", rule: "Release takes back", store: faulty{edit: func(c *counter.Charge) { c.Slot = 0 }}},
		{name: "does not reset", rule: "Reset forgets", alone: true, store: faulty{reset: func() error { return nil }}},
		{name: "panics", rule: "Reset forgets one counter: the store panicked: no", alone: true, store: faulty{reset: func() error { panic("no") }}},
		{name: "joins keys with a colon", rule: "keys are arbitrary", alone: true, store: faulty{edit: func(c *counter.Charge) {
			c.Key = counter.Key{Counter: c.Key.Counter + ":" + c.Key.Subject}
		}}},
		{name: "stores keys as text", rule: "keys are arbitrary", alone: true, store: faulty{edit: func(c *counter.Charge) {
			c.Key.Subject = strings.ToValidUTF8(c.Key.Subject, "\ufffd")
		}}},
		{name: "hides errors", rule: "invalid input", alone: true, store: faulty{release: func(ctx context.Context, m *counter.Memory, cs charges) error {
			_ = m.Release(ctx, cs)
			return nil
		}}},
		{name: "stops halfway when cancelled", rule: "a cancelled call", alone: true, store: faulty{reserve: func(ctx context.Context, m *counter.Memory, cs charges, us usages) (bool, error) {
			if ctx.Err() != nil {
				_, _ = m.Reserve(ctx, cs[:1], us[:1])
				return false, ctx.Err()
			}
			return m.Reserve(ctx, cs, us)
		}}},
		{name: "races on old keys", rule: "Reserve is atomic on a counter that exists", store: racing(false)},
		{name: "races only on fresh keys", rule: "Reserve is atomic on a fresh counter", alone: true, store: racing(true)},
		{name: "loses concurrent releases", rule: "concurrent calls on several", alone: true, store: faulty{release: func(ctx context.Context, m *counter.Memory, cs charges) error {
			if !releasing.TryLock() {
				return nil
			}
			defer releasing.Unlock()
			time.Sleep(time.Millisecond)
			return m.Release(ctx, cs)
		}}},
	}
	untested := slices.Clone(rules)
	for _, tt := range tests {
		untested = slices.DeleteFunc(untested, func(r rule) bool { return strings.HasPrefix(r.text, tt.rule) })
		t.Run(tt.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				tt.store.Memory = counter.NewMemory()
				err := TestStore(t.Context(), tt.store)
				if err == nil || !strings.Contains(err.Error(), "broken rule: "+tt.rule) || tt.alone && strings.Contains(err.Error(), "\n") {
					t.Errorf("want the rule %q (alone: %t), got:\n%v", tt.rule, tt.alone, err)
				}
			})
		})
	}
	for _, r := range untested {
		t.Errorf("no store breaks the rule %q", r.text)
	}
}

func TestReplicasMustShareStorage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		shared := counter.NewMemory()
		if err := TestStore(t.Context(), shared, faulty{Memory: shared}); err != nil {
			t.Error(err)
		}
		if TestStore(t.Context(), shared, counter.NewMemory()) == nil {
			t.Error("two separate stores passed as replicas")
		}
	})
}
