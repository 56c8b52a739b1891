package redisstore

import (
	"fmt"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/storetest"
)

// The fixture has a line for each counter: its key, its expiry in Unix seconds, and its value.
const fixtureLine = "%q %d %x\n"

func TestReadsVersion1(t *testing.T) {
	opts := &Options{Prefix: "fixture}%"}
	data := storetest.Fixture(t, "testdata/v1.txt", func(fill func(counter.Store)) (data []byte) {
		client := storetest.StartRedis(t).Client()
		fill(New(client, opts))
		for _, key := range client.Keys(t.Context(), "*:v1:[0-9]*").Val() {
			data = fmt.Appendf(data, fixtureLine, key, client.Do(t.Context(), "EXPIRETIME", key).Val(), client.Get(t.Context(), key).Val())
		}
		return data
	})
	onEachServer(t, func(t *testing.T, client redis.UniversalClient) {
		for line := range strings.Lines(string(data)) {
			var key, value string
			var expires int64
			_, err := fmt.Sscanf(line, fixtureLine, &key, &expires, &value)
			must(t, err)
			must(t, client.Do(t.Context(), "SET", key, value, "EXAT", expires).Err())
		}
		storetest.CheckFixture(t, New(client, opts))
	})
}
