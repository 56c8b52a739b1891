package toolgate

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/toolgate/toolgate/counter"
)

// A boundedStore is the gate's way to its counter.Store. Each operation outlives
// the caller's cancellation and ends within the timeout, even if the store
// hangs or panics.
type boundedStore struct {
	store     counter.Store
	memory    *counter.Memory // the same store, if it is the one that never waits
	prompt    bool            // it is known to return when its context ends
	timeout   time.Duration
	telemetry *telemetry
}

func bound(store counter.Store, timeout time.Duration, t *telemetry) boundedStore {
	s := boundedStore{store: store, timeout: timeout, telemetry: t}
	s.memory, _ = store.(*counter.Memory)
	s.prompt = strings.HasPrefix(packageOf(reflect.TypeOf(store)), modulePath+"/counter/")
	return s
}

// packageOf returns the package of the type that a pointer type points to.
func packageOf(t reflect.Type) string {
	if t.Kind() != reflect.Pointer {
		return ""
	}
	return t.Elem().PkgPath()
}

func (s *boundedStore) reserve(ctx context.Context, charges []counter.Charge, usage []counter.Usage) (ok bool, err error) {
	if s.telemetry.measuring() {
		defer s.telemetry.timeStore(ctx, "reserve", time.Now(), &err)
	}
	if s.memory != nil {
		return s.memory.Reserve(ctx, charges, usage)
	}
	// The store gets copies, since it may still be using them after the timeout.
	sent, found := slices.Clone(charges), make([]counter.Usage, len(usage))
	ok, err = s.bounded(ctx, func(ctx context.Context) (bool, error) { return s.store.Reserve(ctx, sent, found) })
	if err == nil {
		copy(usage, found)
	}
	return ok, err
}

func (s *boundedStore) release(ctx context.Context, charges []counter.Charge) (err error) {
	if s.telemetry.measuring() {
		defer s.telemetry.timeStore(ctx, "release", time.Now(), &err)
	}
	if s.memory != nil {
		return s.memory.Release(ctx, charges)
	}
	sent := slices.Clone(charges)
	_, err = s.bounded(ctx, func(ctx context.Context) (bool, error) { return true, s.store.Release(ctx, sent) })
	return err
}

func (s *boundedStore) reset(ctx context.Context, key counter.Key) (err error) {
	if s.telemetry.measuring() {
		defer s.telemetry.timeStore(ctx, "reset", time.Now(), &err)
	}
	_, err = s.bounded(ctx, func(ctx context.Context) (bool, error) { return true, s.store.Reset(ctx, key) })
	return err
}

func (s *boundedStore) bounded(ctx context.Context, op func(context.Context) (bool, error)) (ok bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s.timeout)
	defer cancel()
	if s.prompt {
		ok, err = op(ctx)
	} else {
		ok, err = await(ctx, op)
	}
	if err != nil && ctx.Err() != nil {
		return false, fmt.Errorf("no answer within %v: %w", s.timeout, err)
	}
	return ok, err
}
