package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate"
)

var soakTime = flag.Duration("soak", 2*time.Second, "how long TestSoak runs")

const (
	soakCallers = 16
	soakLimit   = 8  // calls that a grant may make in a round
	soakBurst   = 12 // calls that it tries at once
	soakStages  = 4
	soakGrowth  = 1 << 20 // of the live heap, from the first stage to the last
)

// soakPolicy has the same counters whether or not it hides upload_file.
func soakPolicy(hide bool) string {
	return fmt.Sprintf(`
tools:
  upload_file: {hide: %t}
  exec_code:
    limits:
      - {counter: round, window: day, max: %d}
      - {counter: total, window: day, max: 1000000000, scope: global}
    concurrency: [{counter: running, max: %d}]
`, hide, soakLimit, soakBurst)
}

// TestSoak plays rounds from many callers at once, while the policy is reloaded.
// After each stage it lets the server come to rest, and looks for what is left.
// The clients share the server's process, so their leaks would count too.
func TestSoak(t *testing.T) {
	path := writeFile(t, soakPolicy(false))
	s := startSite(t, "-policy", path, "-timeout", "1h", "-audit", os.DevNull)
	goroutines := runtime.NumGoroutine()

	var rounds atomic.Int64
	var reloads int
	var heaps []uint64
	for range soakStages {
		end := time.Now().Add(*soakTime / soakStages)
		more := func() bool { return time.Now().Before(end) && !t.Failed() }
		var wg sync.WaitGroup
		for i := range soakCallers {
			wg.Go(func() {
				for ok := true; ok; ok = more() {
					soakRound(t, s, i, []string{oldProtocol, statelessProtocol}[rounds.Add(1)%2])
				}
			})
		}
		wg.Go(func() {
			for ok := true; ok; ok = more() {
				reloads++
				hide := reloads%2 == 1
				replaceFile(t, path, soakPolicy(hide))
				eventually(t, "the policy is reloaded", func() bool {
					return s.gate.Visible(toolgate.Caller{Grant: grant(0)}, "upload_file") != hide
				})
			}
		})
		wg.Wait()
		if t.Failed() {
			return
		}

		if got, want := used(t, s, 0)["total"], rounds.Load()*soakLimit; got != want {
			t.Fatalf("the store counted %d calls, want %d", got, want)
		}
		// Each caller's last session is alive; one that was killed must be gone.
		if n := len(children(os.Getpid())); s.liveSessions() != soakCallers || (runtime.GOOS == "linux" && n != soakCallers) {
			t.Fatalf("%d sessions and %d children, want %d of each", s.liveSessions(), n, soakCallers)
		}
		eventually(t, "only the server's own goroutines are left", func() bool {
			connections.CloseIdleConnections()
			return runtime.NumGoroutine() <= goroutines
		})
		heaps = append(heaps, liveHeap())
		t.Logf("%d calls, %d admitted, %d disconnects, %d reloads; %d goroutines, %d KiB of heap",
			rounds.Load()*(soakBurst+1), rounds.Load()*soakLimit, rounds.Load(), reloads, runtime.NumGoroutine(), heaps[len(heaps)-1]>>10)
	}

	if first, last := heaps[0], heaps[soakStages-1]; last > first+soakGrowth {
		t.Errorf("the live heap grew from %d KiB to %d KiB", first>>10, last>>10)
	}
	s.stop()
	if left := children(os.Getpid()); len(left) > 0 {
		t.Errorf("children %v outlive the server", left)
	}
}

// soakRound connects, walks away from a running call, and then races for the
// rest of the grant's limit. The session numbers the calls that really run.
func soakRound(t *testing.T, s *site, i int, protocol string) {
	c, err := dial(t, overHTTP(s.url, token(i)), protocol, nil)
	must(t, err)
	defer c.Close()

	ctx, hangUp := context.WithCancel(t.Context())
	result := s.spin(ctx, c, i, "default")
	hangUp()
	<-result
	eventually(t, "the abandoned call frees its lease", func() bool { return used(t, s, i)["running"] == 0 })

	results := make(chan string)
	for range soakBurst {
		go func() {
			results <- c.call(t.Context(), "exec_code", args{"code": "globalThis.n = (globalThis.n ?? 0) + 1"})
		}()
	}
	got := map[string]int{}
	for range soakBurst {
		text := <-results
		if strings.HasPrefix(text, "rate_limited: ") {
			text = "rate_limited"
		}
		got[text]++
	}
	want := map[string]int{"rate_limited": soakBurst - (soakLimit - 1)}
	for n := 1; n < soakLimit; n++ {
		want[fmt.Sprint(n)] = 1
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s on %s (-want +got):\n%s", grant(i), protocol, diff)
	}
	if u := used(t, s, i); u["round"] != soakLimit || u["running"] != 0 {
		t.Errorf("%s has used %v, want its whole limit and no lease", grant(i), u)
	}
	must(t, s.gate.Reset(t.Context(), toolgate.Caller{Grant: grant(i)}))
}

// used returns what each counter holds for grant(i).
func used(t *testing.T, s *site, i int) map[string]int64 {
	quotas, err := s.gate.Quota(t.Context(), toolgate.Caller{Grant: grant(i)})
	must(t, err)
	used := map[string]int64{}
	for _, q := range quotas {
		used[q.Counter] = q.Used
	}
	return used
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // a sync.Pool empties in two
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
