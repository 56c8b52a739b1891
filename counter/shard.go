package counter

import (
	"math/bits"
	"sync"
)

// A shard is one part of a Memory: a chained hash table. A built-in map would
// hash each key a second time, and would never give its memory back.
type shard struct {
	sync.Mutex
	buckets []*entry // their number is a power of two
	count   int
	latest  int64    // no slot in the shard expires after this
	_       [16]byte // fills a cache line
}

type entry struct {
	next   *entry
	hash   uint64
	key    Key
	ledger Ledger
	first  [1]slot // the ledger's memory, until it needs more
}

func (s *shard) bucket(hash uint64) **entry {
	return &s.buckets[hash&uint64(len(s.buckets)-1)]
}

func (s *shard) find(hash uint64, key Key) *entry {
	if s.count == 0 {
		return nil
	}
	e := *s.bucket(hash)
	for e != nil && (e.hash != hash || e.key != key) {
		e = e.next
	}
	return e
}

// read reads the entry that find returned, which may be nil.
func (e *entry) read(now int64, c *Charge) Usage {
	if e == nil {
		return new(Ledger).read(now, c)
	}
	return e.ledger.read(now, c)
}

// add charges the entry that find returned, or makes one.
func (s *shard) add(now int64, hash uint64, e *entry, c *Charge) {
	if e == nil {
		if c.Amount == 0 {
			return
		}
		if s.count == len(s.buckets) {
			s.sweep(now)
			s.resize(s.count + s.count/2)
		}
		e = &entry{next: *s.bucket(hash), hash: hash, key: c.Key}
		e.ledger.slots = e.first[:0]
		*s.bucket(hash) = e
		s.count++
	}
	e.ledger.add(now, c)
	s.latest = max(s.latest, now+int64(c.TTL))
}

// sweep forgets the counters that have expired, and returns how many it visited.
func (s *shard) sweep(now int64) (visited int) {
	if now >= s.latest {
		s.buckets, s.count = nil, 0
		return 0
	}
	visited = s.count
	for i := range s.buckets {
		for link := &s.buckets[i]; *link != nil; {
			e := *link
			if e.ledger.expire(now); len(e.ledger.slots) > 0 {
				link = &e.next
				continue
			}
			*link = e.next
			s.count--
		}
	}
	if s.count < len(s.buckets)/4 {
		s.resize(s.count)
	}
	return visited
}

// resize makes the table the smallest that has more than n buckets.
func (s *shard) resize(n int) {
	old := s.buckets
	s.buckets = make([]*entry, 1<<bits.Len(uint(n)))
	for _, e := range old {
		for e != nil {
			next, head := e.next, s.bucket(e.hash)
			e.next, *head = *head, e
			e = next
		}
	}
}
