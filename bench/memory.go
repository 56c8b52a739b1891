package main

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/toolgate/toolgate/counter"
)

func memoryRows() []row {
	const work = "One limit, 10,000 grants, "
	cpus := runtime.GOMAXPROCS(0)
	return []row{
		{"memory/serial", work + "one caller", func() result { return memorySpeed(1, false) }},
		{"memory/parallel", work + "a caller for each CPU", func() result { return memorySpeed(cpus, false) }},
		{"memory/serial/60", work + "one caller, 60 slots live", func() result { return memorySpeed(1, true) }},
		{"memory/parallel/60", work + "a caller for each CPU, 60 slots live", func() result { return memorySpeed(cpus, true) }},
		{"memory/footprint", fmt.Sprintf("1,000,000 grants, their 16-byte names included, call once in a %v window; "+
			"then for %v only a new grant calls, every %v", footprintLimit.window, idleTime, trickleGap), footprint},
	}
}

func memorySpeed(callers int, full bool) result {
	l, one := load{callers: callers, grants: 10_000, args: arguments(source(200))}, limit{plenty, time.Minute}
	store := counter.NewMemory()
	if full {
		fillSlots(store, l, one)
	}
	peer, stop := goLimiter(one)
	defer stop()
	lanes := race(l, gateLimiter(store, one), rateLimiter(one), peer)
	text, ratio := slowdowns(lanes)
	return result{each(lanes, (*lane).cost), text, "at most 1.25x the time of x/time/rate; no allocation",
		ratio <= 1.25 && lanes[0].allocs.median() < 0.005} // a turn's goroutines allocate a little
}

const (
	crowd      = 1_000_000
	idleTime   = 42 * time.Second // a window, and then a whole sweep
	trickleGap = 5 * time.Millisecond
)

var footprintLimit = limit{10, 10 * time.Second}

// A holder is a limiter, with the heap that it took.
type holder struct {
	contender
	full, idle float64 // bytes
	longest    time.Duration
}

func footprint() result {
	peer, stop := goLimiter(footprintLimit)
	holders := []*holder{{contender: gateLimiter(nil, footprintLimit)}, {contender: rateLimiter(footprintLimit)}, {contender: peer}}
	holders[1].fill()
	holders[2].fill()
	if holders[0].fill() > footprintLimit.window { // toolgate last, so that its sweeps of live counters are timed too
		check(errors.New("filling took over a window, so some grants may have expired; the machine is too busy"))
	}
	var trickles errgroup.Group
	for _, h := range holders {
		trickles.Go(h.trickle)
	}
	check(trickles.Wait())
	for i, h := range holders { // what a limiter still holds is what goes when it does
		before := liveHeap()
		if h.call = nil; i == 2 {
			stop()
		}
		h.idle = max(0, before-liveHeap())
	}
	profile(func() { (&holder{contender: gateLimiter(nil, footprintLimit)}).fill() })

	gate := holders[0]
	return result{
		each(holders, func(h *holder) string {
			return fmt.Sprintf("%s %.0f B a grant, %.1f%% returned, longest call %s",
				h.name, h.full/crowd, 100*max(0, 1-h.idle/h.full), duration(float64(h.longest)))
		}),
		each(holders[1:], func(h *holder) string { return fmt.Sprintf("%.2fx the memory of %s", gate.full/h.full, h.name) }),
		"at most 190 B a grant; returned (95%); no stall (10 ms)",
		gate.full/crowd <= 190 && gate.idle <= 0.05*gate.full && gate.longest <= 10*time.Millisecond,
	}
}

func (h *holder) fill() (took time.Duration) {
	before, start := liveHeap(), time.Now()
	for i := range crowd {
		check(h.call(grantName(i), nil))
	}
	took = time.Since(start)
	h.full = liveHeap() - before
	return took
}

func (h *holder) trickle() error {
	for i, end := crowd, time.Now().Add(idleTime); time.Now().Before(end); i++ {
		time.Sleep(trickleGap)
		grant, start := grantName(i), time.Now()
		if err := h.call(grant, nil); err != nil {
			return err
		}
		h.longest = max(h.longest, time.Since(start))
	}
	return nil
}

func liveHeap() float64 {
	runtime.GC()
	runtime.GC() // empties the pools
	return float64(memStats().HeapAlloc)
}
