// Package batch gathers the operations of concurrent callers, so that a store
// pays for one round trip or one commit where it would have paid for many.
// Nothing waits for a batch to fill: a batch is what arrived while the store
// was busy.
package batch

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/toolgate/toolgate/counter"
)

const (
	// maxOps bounds the time for which one batch holds a lock or a server.
	maxOps = 128

	// linger is how long an idle lane keeps its goroutine, whose stack is costly to grow again.
	linger = 100 * time.Millisecond
)

var errClosed = errors.New("the store is closed")

// A Kind says which method of [counter.Store] was called.
type Kind byte

// The kinds of operation.
const (
	Reserve Kind = iota
	Release
	Reset
)

// An Op is one call to a store. It shares no memory with its caller, who may leave at any time.
type Op struct {
	Kind    Kind
	Charges []counter.Charge // valid; for Reset, one charge that has only a key

	Usage []counter.Usage // for a Lane to fill in, as are the next two
	OK    bool
	Err   error

	left <-chan struct{}
	done chan struct{}
}

// Abandoned reports whether the caller has stopped waiting for the answer.
func (op *Op) Abandoned() bool {
	select {
	case <-op.left:
		return true
	default:
		return false
	}
}

// A Lane carries out a batch, in order, and is given one batch at a time. An
// error fails every operation in it. The context ends when the queue closes.
type Lane func(ctx context.Context, ops []*Op) error

// A Queue is a [counter.Store] that hands its calls to lanes. Lanes run on
// goroutines of their own, so a call returns when its context ends whatever
// they are doing. A queue that is not in use has no goroutine.
type Queue struct {
	name  string
	ops   chan *Op  // unbuffered: the blocked senders are the queue, and leave it with their contexts
	free  chan Lane // the lanes that have no goroutine
	open  context.Context
	close func()
}

// New returns a queue whose errors begin with name.
func New(name string, lanes ...Lane) *Queue {
	q := &Queue{name: name, ops: make(chan *Op), free: make(chan Lane, len(lanes))}
	for _, lane := range lanes {
		q.free <- lane
	}
	open, cancel := context.WithCancel(context.Background())
	q.open = open
	q.close = sync.OnceFunc(func() {
		cancel()
		for range lanes {
			<-q.free
		}
	})
	return q
}

// Close waits for the batches under way, and fails every other call.
func (q *Queue) Close() { q.close() }

// Reserve implements [counter.Store].
func (q *Queue) Reserve(ctx context.Context, charges []counter.Charge, usage []counter.Usage) (ok bool, err error) {
	if len(usage) != len(charges) {
		return false, fmt.Errorf("%s: there is not one usage for each charge", q.name)
	}
	op := &Op{Kind: Reserve, Charges: slices.Clone(charges), Usage: make([]counter.Usage, len(charges))}
	if err := q.do(ctx, op); err != nil {
		return false, err
	}
	copy(usage, op.Usage)
	return op.OK, nil
}

// Release implements [counter.Store].
func (q *Queue) Release(ctx context.Context, charges []counter.Charge) error {
	return q.do(ctx, &Op{Kind: Release, Charges: slices.Clone(charges)})
}

// Reset implements [counter.Store].
func (q *Queue) Reset(ctx context.Context, key counter.Key) error {
	return q.do(ctx, &Op{Kind: Reset, Charges: []counter.Charge{{Key: key}}})
}

func (q *Queue) do(ctx context.Context, op *Op) error {
	if err := counter.Validate(op.Charges); err != nil {
		return err
	}
	op.left, op.done = ctx.Done(), make(chan struct{})
	err := q.submit(ctx, op)
	if err == nil {
		select {
		case <-op.done:
			err = op.Err
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", q.name, err)
	}
	return nil
}

// submit gives op to a running lane if one is idle, and otherwise to the first lane that can take it.
func (q *Queue) submit(ctx context.Context, op *Op) error {
	if q.open.Err() != nil {
		return errClosed
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case q.ops <- op:
		return nil
	default:
	}
	select {
	case q.ops <- op:
	case lane := <-q.free:
		go q.run(lane, op)
	case <-ctx.Done():
		return ctx.Err()
	case <-q.open.Done():
		return errClosed
	}
	return nil
}

// run feeds lane with batches, starting with op, until there are no more.
func (q *Queue) run(lane Lane, op *Op) {
	defer func() { q.free <- lane }()
	idle := time.NewTimer(linger)
	defer idle.Stop()
	for {
		ops := q.gather(op)
		err := lane(q.open, ops)
		for _, op := range ops {
			if err != nil {
				op.Err = err
			}
			close(op.done)
		}
		idle.Reset(linger)
		select {
		case op = <-q.ops:
		case <-idle.C:
			return
		case <-q.open.Done():
			return
		}
	}
}

// gather returns first and the operations that are waiting.
func (q *Queue) gather(first *Op) []*Op {
	ops := []*Op{first}
	for len(ops) < maxOps {
		select {
		case op := <-q.ops:
			ops = append(ops, op)
		default:
			return ops
		}
	}
	return ops
}
