package counter

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A Ledger is the state of one counter, with the arithmetic that every store
// shares. The zero Ledger is empty. It is not safe for concurrent use, and a
// copy shares memory with the original.
type Ledger struct {
	used  int64  // the sum of the slots, or MaxAmount if that is less
	slots []slot // soonest to expire first
}

type slot struct {
	id, amount int64
	expires    int64 // in nanoseconds on the store's clock; the slot is live before then
}

var errUsageLength = errors.New("counter: there is not one usage for each charge")

// Apply does the work of [Store.Reserve] at the time now, where ledgers[i] is
// the counter of charges[i]. A store locks and loads the ledgers, calls Apply,
// and saves them if it reports true.
func Apply(now time.Time, ledgers []Ledger, charges []Charge, usage []Usage) (ok bool, err error) {
	if len(ledgers) != len(charges) {
		return false, errors.New("counter: there is not one ledger for each charge")
	}
	if len(usage) != len(charges) {
		return false, errUsageLength
	}
	if err := Validate(charges); err != nil {
		return false, err
	}
	ok = true
	for i := range charges {
		usage[i] = ledgers[i].read(now.UnixNano(), &charges[i])
		ok = ok && usage[i].Wait == 0
	}
	if ok {
		for i := range charges {
			ledgers[i].add(now.UnixNano(), &charges[i])
		}
	}
	return ok, nil
}

// Release does the work of [Store.Release] for one charge at the time now.
func (l *Ledger) Release(now time.Time, c Charge) { l.release(now.UnixNano(), &c) }

// Expires returns when the last slot expires and a store may forget the
// ledger. For a ledger with no slots it is the zero time.
func (l *Ledger) Expires() time.Time {
	if len(l.slots) == 0 {
		return time.Time{}
	}
	return time.Unix(0, l.slots[len(l.slots)-1].expires)
}

// read drops the slots that have expired, and reports whether c fits the rest.
func (l *Ledger) read(now int64, c *Charge) Usage {
	l.expire(now)
	if c.Max == Unlimited {
		return Usage{Used: l.used}
	}
	if c.Amount > c.Max {
		return Usage{Used: l.used, Wait: Never}
	}
	room := c.Max - c.Amount
	if l.used <= room && l.used < MaxAmount {
		return Usage{Used: l.used}
	}
	// The longest-lived slots may stay while they leave room. The next one has to go.
	for _, s := range slices.Backward(l.slots) {
		if room -= s.amount; room < 0 {
			return Usage{Used: l.used, Wait: time.Duration(s.expires - now)}
		}
	}
	return Usage{Used: l.used}
}

// add applies c, which read has just found to fit.
func (l *Ledger) add(now int64, c *Charge) {
	if c.TTL == 0 {
		return
	}
	i := l.find(c.Slot)
	if i < 0 {
		if c.Amount == 0 {
			return
		}
		i = len(l.slots)
		l.slots = append(l.slots, slot{id: c.Slot, expires: now})
	}
	s := &l.slots[i]
	s.amount = min(s.amount+c.Amount, MaxAmount)
	s.expires = max(s.expires, now+int64(c.TTL))
	l.used = min(l.used+c.Amount, MaxAmount)

	for ; i > 0 && l.slots[i-1].expires > l.slots[i].expires; i-- {
		l.slots[i-1], l.slots[i] = l.slots[i], l.slots[i-1]
	}
	for ; i+1 < len(l.slots) && l.slots[i].expires > l.slots[i+1].expires; i++ {
		l.slots[i+1], l.slots[i] = l.slots[i], l.slots[i+1]
	}
}

func (l *Ledger) release(now int64, c *Charge) {
	l.expire(now)
	i := l.find(c.Slot)
	if i < 0 || c.Amount <= 0 {
		return
	}
	if l.slots[i].amount -= c.Amount; l.slots[i].amount <= 0 {
		l.slots = slices.Delete(l.slots, i, i+1)
	}
	l.recount()
}

// find searches from the end, where the slot in use usually is.
func (l *Ledger) find(id int64) int {
	i := len(l.slots) - 1
	for i >= 0 && l.slots[i].id != id {
		i--
	}
	return i
}

func (l *Ledger) expire(now int64) {
	n := 0
	for n < len(l.slots) && l.slots[n].expires <= now {
		n++
	}
	if n > 0 {
		l.slots = slices.Delete(l.slots, 0, n)
		l.recount()
	}
}

func (l *Ledger) recount() {
	l.used = 0
	for _, s := range l.slots {
		l.used = min(l.used+s.amount, MaxAmount)
	}
}

const ledgerVersion = 1

// MarshalBinary encodes the ledger in a form that later releases will read: a
// version byte, then for each slot, soonest to expire first, its id, amount
// and expiry in Unix nanoseconds as signed varints. It never fails.
func (l *Ledger) MarshalBinary() ([]byte, error) {
	data := append(make([]byte, 0, 1+20*len(l.slots)), ledgerVersion)
	for _, s := range l.slots {
		data = binary.AppendVarint(data, s.id)
		data = binary.AppendVarint(data, s.amount)
		data = binary.AppendVarint(data, s.expires)
	}
	return data, nil
}

// UnmarshalBinary decodes what MarshalBinary wrote. No data is an empty
// ledger. After an error the ledger is unchanged.
func (l *Ledger) UnmarshalBinary(data []byte) error {
	if len(data) == 0 {
		*l = Ledger{}
		return nil
	}
	if data[0] != ledgerVersion {
		return fmt.Errorf("counter: the ledger has version %d, and this release reads version %d", data[0], ledgerVersion)
	}
	slots := make([]slot, 0, len(data)/16+2) // a slot takes about 16 bytes, and a charge may add one
	for data = data[1:]; len(data) > 0; {
		var fields [3]int64
		for i := range fields {
			value, n := binary.Varint(data)
			if n <= 0 {
				return errors.New("counter: the ledger is corrupt: a slot is cut short")
			}
			fields[i], data = value, data[n:]
		}
		s := slot{id: fields[0], amount: fields[1], expires: fields[2]}
		if s.amount <= 0 || s.amount > MaxAmount || len(slots) > 0 && s.expires < slots[len(slots)-1].expires {
			return errors.New("counter: the ledger is corrupt: a slot is out of range or out of order")
		}
		slots = append(slots, s)
	}
	l.slots = slots
	l.recount()
	return nil
}
