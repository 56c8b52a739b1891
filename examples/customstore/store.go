package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/toolgate/toolgate/counter"
)

const schema = `
SELECT pg_advisory_xact_lock(hashtext('toolgate_counters')); -- replicas may start together
CREATE TABLE IF NOT EXISTS toolgate_counters (key bytea PRIMARY KEY, ledger bytea, expires timestamptz)`

// An upsert locks a row even if it is new, where SELECT FOR UPDATE would lock nothing.
const lockRow = `INSERT INTO toolgate_counters (key) VALUES ($1)
	ON CONFLICT (key) DO UPDATE SET key = excluded.key RETURNING ledger, clock_timestamp()`

var errRefused = errors.New("refused") // rolls a transaction back

// store is a counter.Store in Postgres, with one row for each counter.
type store struct{ pool *pgxpool.Pool }

func newStore(ctx context.Context, pool *pgxpool.Pool) (*store, error) {
	_, err := pool.Exec(ctx, schema)
	return &store{pool}, err
}

func (s *store) Reserve(ctx context.Context, charges []counter.Charge, usage []counter.Usage) (bool, error) {
	err := s.update(ctx, charges, func(now time.Time, ledgers []counter.Ledger) error {
		ok, err := counter.Apply(now, ledgers, charges, usage)
		if !ok && err == nil {
			return errRefused
		}
		return err
	})
	if errors.Is(err, errRefused) {
		return false, nil
	}
	return err == nil, err
}

func (s *store) Release(ctx context.Context, charges []counter.Charge) error {
	return s.update(ctx, charges, func(now time.Time, ledgers []counter.Ledger) error {
		for i, c := range charges {
			ledgers[i].Release(now, c)
		}
		return nil
	})
}

func (s *store) Reset(ctx context.Context, key counter.Key) error {
	_, err := s.pool.Exec(ctx, "DELETE FROM toolgate_counters WHERE key = $1", rowKey(key))
	return err
}

// update locks and loads the ledgers of the charges, calls change, and saves them.
func (s *store) update(ctx context.Context, charges []counter.Charge, change func(time.Time, []counter.Ledger) error) error {
	if err := counter.Validate(charges); err != nil {
		return err
	}
	return pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		var now time.Time // by the server's clock, once the last lock is held
		ledgers := make([]counter.Ledger, len(charges))
		for i, c := range charges { // in the order of the keys, so that no two calls deadlock
			var data []byte
			if err := tx.QueryRow(ctx, lockRow, rowKey(c.Key)).Scan(&data, &now); err != nil {
				return err
			}
			if err := ledgers[i].UnmarshalBinary(data); err != nil {
				return err
			}
		}
		if err := change(now, ledgers); err != nil {
			return err
		}
		var saves pgx.Batch
		for i, c := range charges {
			data, _ := ledgers[i].MarshalBinary() // never fails
			saves.Queue("UPDATE toolgate_counters SET ledger = $2, expires = $3 WHERE key = $1",
				rowKey(c.Key), data, ledgers[i].Expires())
		}
		return tx.SendBatch(ctx, &saves).Close()
	})
}

// sweep deletes the expired rows. Call it now and then.
func (s *store) sweep(ctx context.Context) error {
	_, err := s.pool.Exec(ctx, `DELETE FROM toolgate_counters WHERE key IN
		(SELECT key FROM toolgate_counters WHERE expires < now() FOR UPDATE SKIP LOCKED)`)
	return err
}

// rowKey hashes a key, which may be longer than an index allows.
func rowKey(k counter.Key) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%d:%s%s", len(k.Counter), k.Counter, k.Subject))
	return sum[:]
}
