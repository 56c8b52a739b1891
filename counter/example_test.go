package counter_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/toolgate/toolgate/counter"
)

func ExampleMemory() {
	store := counter.NewMemory()
	charges := []counter.Charge{{Key: counter.Key{Counter: "runs", Subject: "alice"}, Amount: 2, Max: 3, TTL: time.Hour}}
	usage := make([]counter.Usage, 1)
	for range 2 {
		ok, err := store.Reserve(context.Background(), charges, usage)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(ok, usage[0].Used, usage[0].Wait.Round(time.Hour))
	}
	// Output:
	// true 0 0s
	// false 2 1h0m0s
}

// A store's Reserve is: lock, load, apply, save.
func ExampleApply() {
	var row []byte // what the store holds under the key
	charges := []counter.Charge{{Amount: 1, Max: 1, TTL: time.Minute}}
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	for _, now := range []time.Time{start, start.Add(45 * time.Second), start.Add(time.Minute)} {
		ledgers, usage := make([]counter.Ledger, 1), make([]counter.Usage, 1)
		if err := ledgers[0].UnmarshalBinary(row); err != nil {
			log.Fatal(err)
		}
		ok, err := counter.Apply(now, ledgers, charges, usage)
		if err != nil {
			log.Fatal(err)
		}
		if ok {
			row, _ = ledgers[0].MarshalBinary()
		}
		fmt.Println(ok, usage[0].Wait, ledgers[0].Expires().UTC().Format(time.TimeOnly))
	}
	// Output:
	// true 0s 00:01:00
	// false 15s 00:01:00
	// true 0s 00:02:00
}
