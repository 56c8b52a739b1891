package batch

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgate/toolgate/counter"
)

func TestGathersWhatArrivesMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		q := New("test", func(_ context.Context, ops []*Op) error {
			sizes = append(sizes, len(ops))
			time.Sleep(time.Second)
			for _, op := range ops {
				op.OK, op.Usage[0].Used = true, op.Charges[0].Slot
			}
			return nil
		})
		for i := range int64(1 + maxOps + 2) {
			go func() {
				usage := make([]counter.Usage, 1)
				if ok, err := q.Reserve(t.Context(), []counter.Charge{{Slot: i}}, usage); !ok || usage[0].Used != i {
					t.Errorf("caller %d got %t, %+v, %v", i, ok, usage, err)
				}
			}()
			synctest.Wait()
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		if diff := cmp.Diff([]int{1, maxOps, 2}, sizes); diff != "" {
			t.Errorf("sizes of the batches (-want +got):\n%s", diff)
		}
	})
}

func TestCallersLeave(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var abandoned []bool
		slow := func(_ context.Context, ops []*Op) error {
			time.Sleep(time.Minute)
			abandoned = append(abandoned, ops[0].Abandoned())
			return nil
		}
		q := New("test", slow)
		for _, state := range []string{"running", "queued"} {
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, cancel)
			start := time.Now()
			if err := q.Reset(ctx, counter.Key{}); !errors.Is(err, context.Canceled) || time.Since(start) != time.Second {
				t.Errorf("a %s call returned %v after %v", state, err, time.Since(start))
			}
		}
		time.Sleep(time.Hour)
		synctest.Wait()
		if diff := cmp.Diff([]bool{true}, abandoned); diff != "" {
			t.Errorf("the lane should see only the first call, abandoned (-want +got):\n%s", diff)
		}
	})
}

func TestStuckLaneHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := func(ctx context.Context, _ []*Op) error {
			<-ctx.Done()
			return ctx.Err()
		}
		q := New("test", stuck, func(context.Context, []*Op) error { return nil })
		first := make(chan error)
		go func() { first <- q.Reset(t.Context(), counter.Key{}) }()
		synctest.Wait()
		if err := q.Reset(t.Context(), counter.Key{}); err != nil {
			t.Error(err)
		}
		q.Close()
		if err := <-first; !errors.Is(err, context.Canceled) {
			t.Errorf("the stuck call returned %v", err)
		}
		if err := q.Reset(t.Context(), counter.Key{}); !errors.Is(err, errClosed) {
			t.Errorf("a call after Close returned %v", err)
		}
	})
}
