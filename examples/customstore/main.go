// Customstore shows how to keep a gate's counters in a store of your own, here
// Postgres. It makes three calls under a limit of two a minute, which all of
// its runs share:
//
//	go run ./examples/customstore postgres://user@localhost/database
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgate/toolgate"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: customstore POSTGRES_URL")
	}
	if err := run(context.Background(), os.Args[1], "alice", os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url, grant string, out io.Writer) error {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	store, err := newStore(ctx, pool)
	if err != nil {
		return err
	}
	policy, err := toolgate.Parse([]byte(`tools: {search: {rate_limit: 2/minute}}`))
	if err != nil {
		return err
	}
	gate, err := toolgate.New(policy, &toolgate.Options{Store: store})
	if err != nil {
		return err
	}

	call := toolgate.Call{Tool: "search", Caller: toolgate.Caller{Grant: grant}}
	for range 3 {
		err := gate.Do(ctx, call, func(context.Context) error {
			_, err := fmt.Fprintln(out, "searched")
			return err
		})
		if err != nil {
			fmt.Fprintln(out, err)
		}
	}
	return store.sweep(ctx)
}
