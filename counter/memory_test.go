package counter

import (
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
