package storetest

import (
	"errors"
	"os"
	"testing"
	"time"

	"github.com/toolgate/toolgate/counter"
)

const year = 365 * 24 * time.Hour

var oddKey = counter.Key{Counter: "a:{b}\x00", Subject: "\xff:"}

// Fixture returns the contents of a file that an earlier release wrote, and
// that must never change. If it is missing, Fixture saves what dump returns and
// fails the test. dump calls fill on an empty store, and returns its contents.
func Fixture(t *testing.T, path string, dump func(fill func(counter.Store)) []byte) []byte {
	data, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		Must(t, os.WriteFile(path, dump(func(store counter.Store) { fill(t, store) }), 0o644))
		t.Fatalf("%s was missing, and has been made: commit it only if the format is new", path)
	}
	Must(t, err)
	return data
}

func fixtureCharge(slot, amount int64, ttl time.Duration) counter.Charge {
	c := Charge("alice", amount, counter.Unlimited)
	c.Slot, c.TTL = slot, ttl
	return c
}

func fill(t *testing.T, store counter.Store) {
	Admit(t, store, fixtureCharge(1, 2, 90*year))
	Admit(t, store, fixtureCharge(counter.MaxAmount, 3, 100*year))
	Admit(t, store, fixtureCharge(3, 4, time.Second))
	Admit(t, store, counter.Charge{Key: oddKey, Amount: counter.MaxAmount - 1, Max: counter.Unlimited, TTL: 100 * year})
}

// CheckFixture checks a store that has the contents of a fixture.
func CheckFixture(t *testing.T, store counter.Store) {
	Holds(t, store, "alice", 5)
	if got := Admit(t, store, counter.Charge{Key: oddKey, Max: counter.Unlimited})[0].Used; got != counter.MaxAmount-1 {
		t.Errorf("the counter %q holds %d", oddKey, got)
	}
	wait := func(amount int64) time.Duration {
		usage := make([]counter.Usage, 1)
		_, err := store.Reserve(t.Context(), []counter.Charge{Charge("alice", amount, 5)}, usage)
		Must(t, err)
		return usage[0].Wait
	}
	if first, second := wait(2), wait(3); (second - first).Round(time.Hour) != 10*year {
		t.Errorf("the slots expire in %v and %v, want ten years between them", first, second)
	}
	Must(t, store.Release(t.Context(), []counter.Charge{fixtureCharge(counter.MaxAmount, 3, year)}))
	Admit(t, store, fixtureCharge(1, 5, year))
	Holds(t, store, "alice", 7)
}
