package storetest_test

import (
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/counter/redisstore"
	"github.com/toolgate/toolgate/internal/storetest"
)

type lineCount struct{ atomic.Int64 }

func (c *lineCount) Write(line []byte) (int, error) {
	c.Add(1)
	return len(line), nil
}

// burst makes n calls at once by one grant, and counts their outcomes.
func burst(t *testing.T, gate *toolgate.Gate, n int) map[string]int {
	var mu sync.Mutex
	var wg sync.WaitGroup
	outcomes := map[string]int{}
	for range n {
		wg.Go(func() {
			result := outcome(gate.Do(t.Context(), callBy("a", "search"), nothing))
			mu.Lock()
			defer mu.Unlock()
			outcomes[result]++
		})
	}
	wg.Wait()
	return outcomes
}

func TestRedisOutage(t *testing.T) {
	losing := func(silent bool) func(*storetest.Server, *storetest.Proxy) func() {
		return func(_ *storetest.Server, p *storetest.Proxy) func() {
			p.Silent.Store(silent)
			p.Drop.Store(math.MaxInt64)
			return func() { p.Drop.Store(0) }
		}
	}
	for name, tt := range map[string]struct {
		readTimeout time.Duration // with none, a call ends only if the gate's own timeout ends it
		begin       func(*storetest.Server, *storetest.Proxy) (end func())
	}{
		"stopped": {-1, func(s *storetest.Server, _ *storetest.Proxy) func() {
			s.Kill()
			return s.Start
		}},
		"stalled":          {-1, func(s *storetest.Server, _ *storetest.Proxy) func() { return s.Stall() }},
		"connections drop": {-1, losing(false)},
		"replies vanish":   {2 * time.Second, losing(true)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const before, during, limit = 10, 20, 60
			server := storetest.StartRedis(t)
			proxy := storetest.StartProxy(t, server.Addr)
			store := redisstore.New(storetest.Client(t, &redis.Options{Addr: proxy.Addr, ReadTimeout: tt.readTimeout}), nil)
			var logged lineCount
			gate := newGate(&toolgate.Options{Store: store, StoreTimeout: time.Second, Logger: slog.New(slog.NewTextHandler(&logged, nil))})
			if diff := cmp.Diff(map[string]int{"admitted": before}, burst(t, gate, before)); diff != "" {
				t.Fatalf("before the outage (-want +got):\n%s", diff)
			}

			logged.Store(0)
			end := tt.begin(server, proxy)
			if diff := cmp.Diff(map[string]int{"store_unavailable": during}, burst(t, gate, during)); diff != "" {
				t.Errorf("during the outage (-want +got):\n%s", diff)
			}
			if logged.Load() == 0 {
				t.Error("the operator was not told")
			}
			end()

			// A call that was refused in the outage may have been counted, but only once.
			storetest.Await(t, func() error { return gate.Do(t.Context(), callBy("a", "search"), nothing) })
			after := burst(t, gate, limit)
			if admitted := before + 1 + after["admitted"]; admitted > limit || admitted < limit-during || after["admitted"]+after["rate_limited"] != limit {
				t.Errorf("admitted %d in all under a limit of %d; after the outage: %v", admitted, limit, after)
			}
		})
	}
}

func TestLostRepliesCostNothing(t *testing.T) {
	server := storetest.StartRedis(t)
	proxy := storetest.StartProxy(t, server.Addr)
	store := redisstore.New(storetest.Client(t, &redis.Options{Addr: proxy.Addr}), nil)
	gate := newGate(&toolgate.Options{Store: store, StoreTimeout: time.Minute})
	got := map[string]int{}
	for range 10 {
		proxy.Drop.Store(2) // fewer than the client retries
		for result, n := range burst(t, gate, 8) {
			got[result] += n
		}
	}
	if diff := cmp.Diff(map[string]int{"admitted": 60, "rate_limited": 20}, got); diff != "" || proxy.Dropped.Load() != 20 {
		t.Errorf("with %d replies lost (-want +got):\n%s", proxy.Dropped.Load(), diff)
	}
}
