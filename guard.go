package toolgate

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
)

// This file keeps the operator's own code, and a flood of failures, from harming the server.

// await runs op, and stops waiting for it when ctx ends. A panic is an error.
func await(ctx context.Context, op func(context.Context) (bool, error)) (bool, error) {
	type answer struct {
		ok  bool
		err error
	}
	done := make(chan answer, 1)
	go func() {
		var a answer
		defer func() { done <- a }()
		defer catch(&a.err)
		a.ok, a.err = op(ctx)
	}()
	select {
	case a := <-done:
		return a.ok && a.err == nil, a.err
	case <-ctx.Done():
		return false, ctx.Err()
	}
}

// catch, when deferred, turns a panic into an error. It leaves out a value
// that the program chose, which may hold arguments or a token.
func catch(err *error) {
	switch v := recover().(type) {
	case nil:
	case runtime.Error:
		*err = fmt.Errorf("panic: %w\n%s", v, debug.Stack())
	default:
		*err = fmt.Errorf("panic with a %T\n%s", v, debug.Stack())
	}
}

// warningGap is the least time between two log records of one kind.
const warningGap = 10 * time.Second

// warnings has a throttle for each kind, so that a flood of one hides no other.
type warnings struct {
	storeWarnings, settleWarnings, callerWarnings, approvalWarnings, hookWarnings, listWarnings throttle

	anonymousWarning sync.Once
}

// A throttle spaces out one kind of warning.
type throttle struct {
	mu      sync.Mutex
	next    time.Time
	dropped int
}

func (g *Gate) logger() *slog.Logger { return cmp.Or(g.opts.Logger, slog.Default()) }

// warn tells the operator, unless a warning of this kind has just gone out.
func (g *Gate) warn(t *throttle, message string, err error) {
	t.mu.Lock()
	now, dropped := time.Now(), t.dropped
	if now.Before(t.next) {
		t.dropped++
		t.mu.Unlock()
		return
	}
	t.next, t.dropped = now.Add(warningGap), 0
	t.mu.Unlock()
	g.logger().Error(message, "error", err, "suppressed", dropped)
}
