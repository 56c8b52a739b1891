package sqlitestore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/toolgate/toolgate"
	"github.com/toolgate/toolgate/counter/sqlitestore"
)

// A count outlives the gate that made it.
func ExampleOpen() {
	dir, err := os.MkdirTemp("", "toolgate")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir) //nolint:errcheck // a temporary folder
	policy, err := toolgate.Parse([]byte(`tools: {search: {rate_limit: 1/hour}}`))
	if err != nil {
		log.Fatal(err)
	}

	run := func() error {
		store, err := sqlitestore.Open(filepath.Join(dir, "counts.db"), nil)
		if err != nil {
			return err
		}
		defer store.Close()
		gate, err := toolgate.New(policy, &toolgate.Options{Store: store})
		if err != nil {
			return err
		}
		call := toolgate.Call{Tool: "search", Caller: toolgate.Caller{Grant: "alice"}}
		return gate.Do(context.Background(), call, func(context.Context) error { return nil })
	}
	fmt.Println("admitted:", run() == nil)
	fmt.Println("admitted:", run() == nil)
	// Output:
	// admitted: true
	// admitted: false
}
