package counter

import (
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"
	"time"
)

const (
	shardBits  = 8
	shardCount = 1 << shardBits

	// sweepStep is the time between the sweeps of two shards, so that each
	// shard is swept every 30 seconds.
	sweepStep = int64(30 * time.Second / shardCount)

	// sweepBudget is how many counters a call may visit before it leaves the
	// remaining shards to later calls.
	sweepBudget = 1024
)

// Memory is a [Store] for one process. Its counts end with the process.
//
// It starts no goroutine. Calls free the expired counters as they go, a small
// part of the store at a time, and a live counter is never evicted. All time
// comes from package time, so testing/synctest can be its clock.
type Memory struct {
	born   time.Time
	seed   maphash.Seed
	swept  atomic.Int64 // the number of sweep steps taken
	shards [shardCount]shard
}

// NewMemory returns an empty store.
func NewMemory() *Memory {
	return &Memory{born: time.Now(), seed: maphash.MakeSeed()}
}

// Reserve implements [Store].
func (m *Memory) Reserve(_ context.Context, charges []Charge, usage []Usage) (ok bool, err error) {
	if len(usage) != len(charges) {
		return false, errUsageLength
	}
	if err := Validate(charges); err != nil {
		return false, err
	}
	if len(charges) == 1 {
		usage[0] = m.reserveOne(&charges[0])
		return usage[0].Wait == 0, nil
	}
	var room [8]uint64
	hashes := m.hashes(room[:0], charges)
	m.lock(hashes)
	now := m.now() // under the locks, so that no counter sees time go back
	ok = true
	for i, h := range hashes {
		usage[i] = m.shard(h).find(h, charges[i].Key).read(now, &charges[i])
		ok = ok && usage[i].Wait == 0
	}
	if ok {
		for i, h := range hashes {
			s := m.shard(h)
			s.add(now, h, s.find(h, charges[i].Key), &charges[i])
		}
	}
	m.unlock(hashes)
	m.sweep(now)
	return ok, nil
}

// reserveOne is Reserve for the usual call, which has one limit and so no locks to order.
func (m *Memory) reserveOne(c *Charge) (usage Usage) {
	h := m.hash(c.Key)
	s := m.shard(h)
	s.Lock()
	e := s.find(h, c.Key)
	now := m.now()
	if e != nil && e.bump(now, c) {
		usage.Used = e.ledger.used - c.Amount
		s.latest = max(s.latest, e.last[0].expires)
	} else if usage = e.read(now, c); usage.Wait == 0 {
		s.add(now, h, e, c)
	}
	s.Unlock()
	m.sweep(now)
	return usage
}

// Release implements [Store].
func (m *Memory) Release(_ context.Context, charges []Charge) error {
	if err := Validate(charges); err != nil {
		return err
	}
	var room [8]uint64
	hashes := m.hashes(room[:0], charges)
	m.lock(hashes)
	defer m.unlock(hashes)
	now := m.now()
	for i, h := range hashes {
		if e := m.shard(h).find(h, charges[i].Key); e != nil {
			e.open().release(now, &charges[i])
			e.close()
		}
	}
	return nil
}

// Reset implements [Store].
func (m *Memory) Reset(_ context.Context, key Key) error {
	h := m.hash(key)
	s := m.shard(h)
	s.Lock()
	defer s.Unlock()
	if e := s.find(h, key); e != nil {
		e.ledger = Ledger{}
		e.close()
	}
	return nil
}

func (m *Memory) now() int64 { return int64(time.Since(m.born)) }

func (m *Memory) hash(k Key) uint64 {
	return 3*maphash.String(m.seed, k.Counter) + maphash.String(m.seed, k.Subject)
}

func (m *Memory) hashes(hashes []uint64, charges []Charge) []uint64 {
	for i := range charges {
		hashes = append(hashes, m.hash(charges[i].Key))
	}
	return hashes
}

func (m *Memory) shard(hash uint64) *shard { return &m.shards[hash>>(64-shardBits)] }

// lock locks the shards of the hashes, each once and in ascending order.
func (m *Memory) lock(hashes []uint64) {
	var room [8]uint64
	for _, i := range shardsOf(room[:0], hashes) {
		m.shards[i].Lock()
	}
}

func (m *Memory) unlock(hashes []uint64) {
	var room [8]uint64
	for _, i := range shardsOf(room[:0], hashes) {
		m.shards[i].Unlock()
	}
}

func shardsOf(indexes, hashes []uint64) []uint64 {
	for _, h := range hashes {
		indexes = append(indexes, h>>(64-shardBits))
	}
	slices.Sort(indexes)
	return slices.Compact(indexes)
}

// sweep takes the steps that have come due, one shard each, within the budget.
func (m *Memory) sweep(now int64) {
	due := now / sweepStep
	for visited := 0; visited < sweepBudget; {
		taken := m.swept.Load()
		if taken >= due {
			return
		}
		step := max(taken, due-shardCount) // one round is enough, however long the store was idle
		if !m.swept.CompareAndSwap(taken, step+1) {
			return
		}
		s := &m.shards[step%shardCount]
		s.Lock()
		visited += s.sweep(now)
		s.Unlock()
	}
}
