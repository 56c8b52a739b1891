package countertest_test

import (
	"context"
	"fmt"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/counter/countertest"
)

// stubborn is a store whose Reset does nothing.
type stubborn struct{ counter.Store }

func (stubborn) Reset(context.Context, counter.Key) error { return nil }

func ExampleTestStore() {
	ctx := context.Background()
	fmt.Println(countertest.TestStore(ctx, counter.NewMemory()))
	fmt.Println(countertest.TestStore(ctx, stubborn{counter.NewMemory()}))
	// Output:
	// <nil>
	// broken rule: Reset forgets one counter: the sum of counter "a" is 2, want 0
}
