package counter

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"testing/synctest"
	"time"
)

// The contract itself is tested with package countertest. These tests cover what only Memory does.

func (m *Memory) size() (counters, buckets int) {
	for i := range m.shards {
		counters += m.shards[i].count
		buckets += len(m.shards[i].buckets)
	}
	return counters, buckets
}

func charge(t *testing.T, m *Memory, subject string, amount int64, ttl time.Duration) Usage {
	t.Helper()
	usage := make([]Usage, 1)
	if _, err := m.Reserve(t.Context(), []Charge{{Key: Key{"c", subject}, Amount: amount, Max: Unlimited, TTL: ttl}}, usage); err != nil {
		t.Fatal(err)
	}
	return usage[0]
}

// TestMemoryEqualsPlainLedgers covers the paths for one charge and for the last slot.
func TestMemoryEqualsPlainLedgers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := rand.New(rand.NewPCG(7, 8))
		pick := func(choices ...int64) int64 { return choices[r.IntN(len(choices))] }
		m, plain := NewMemory(), make([]Ledger, 2)
		for step := range 100_000 {
			from := r.IntN(2)
			ledgers := plain[from : from+1+r.IntN(2-from)]
			charges := make([]Charge, len(ledgers))
			for i := range charges {
				charges[i] = Charge{
					Key: Key{"c", strconv.Itoa(from + i)}, Slot: pick(0, 0, 0, 0, 1, 2), Amount: pick(0, 1, 1, 1, 1, 1, 1, 3, 3, MaxAmount*int64(step%1000/999)),
					Max: pick(-1, 5, 12, 30, MaxAmount, Unlimited), TTL: time.Duration(pick(1, 5, 5, 40)) * time.Second,
				}
				if charges[i].Amount == 0 && r.IntN(2) == 0 {
					charges[i].TTL = 0
				}
			}
			var err error
			switch r.IntN(50) {
			case 0:
				ledgers[0], err = Ledger{}, m.Reset(t.Context(), charges[0].Key)
			case 1, 2, 3, 4:
				for i, c := range charges {
					ledgers[i].Release(time.Now(), c)
				}
				err = m.Release(t.Context(), charges)
			default:
				got, want := make([]Usage, len(charges)), make([]Usage, len(charges))
				fits, _ := Apply(time.Now(), ledgers, charges, want)
				var ok bool
				if ok, err = m.Reserve(t.Context(), charges, got); ok != fits || !slices.Equal(got, want) {
					t.Fatalf("step %d, %+v: got %v %v, want %v %v", step, charges, ok, got, fits, want)
				}
			}
			if err != nil {
				t.Fatal(err)
			}
			time.Sleep(time.Duration(pick(0, 0, 1, 1, 1, 8)) * time.Second / 2)
		}
	})
}

func TestOneCallFreesAnIdleStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory()
		for i := range 20_000 {
			charge(t, m, strconv.Itoa(i), 1, time.Minute)
		}
		if counters, _ := m.size(); counters != 20_000 {
			t.Fatalf("%d counters, want 20000", counters)
		}
		time.Sleep(time.Hour)
		charge(t, m, "reader", 0, 0)
		if counters, buckets := m.size(); counters != 0 || buckets != 0 {
			t.Errorf("%d counters in %d buckets are left", counters, buckets)
		}
	})
}

func TestSweepIsGradualAndSparesLiveCounters(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const idle, live = 50_000, 5_000
		m := NewMemory()
		for i := range idle {
			charge(t, m, "idle"+strconv.Itoa(i), 1, time.Minute)
		}
		for i := range live {
			charge(t, m, "live"+strconv.Itoa(i), 7, 24*time.Hour)
		}
		time.Sleep(time.Hour)
		charge(t, m, "reader", 0, 0)
		if counters, _ := m.size(); idle+live-counters > 2*sweepBudget {
			t.Errorf("one call swept %d counters", idle+live-counters)
		}
		for i := range live {
			if used := charge(t, m, "live"+strconv.Itoa(i), 0, 0).Used; used != 7 {
				t.Fatalf("live counter %d holds %d, want 7", i, used)
			}
		}
		if counters, buckets := m.size(); counters != live || buckets > 4*live {
			t.Errorf("%d counters in %d buckets, want the %d live ones", counters, buckets, live)
		}
	})
}

func TestChurnDoesNotGrowTheStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory()
		for i := range 100_000 {
			charge(t, m, strconv.Itoa(i), 1, 10*time.Millisecond)
			if i%1000 == 0 {
				time.Sleep(10 * time.Millisecond)
			}
		}
		if counters, _ := m.size(); counters > 10_000 {
			t.Errorf("%d counters are kept, of which 1000 are live", counters)
		}
	})
}
