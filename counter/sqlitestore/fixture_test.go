package sqlitestore

import (
	"os"
	"testing"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/storetest"
)

func TestOpensVersion1(t *testing.T) {
	data := storetest.Fixture(t, "testdata/v1.sqlite", func(fill func(counter.Store)) []byte {
		path := tempPath(t)
		s := open(t, path, nil)
		fill(s)
		must(t, s.Close())
		data, err := os.ReadFile(path)
		must(t, err)
		return data
	})
	path := tempPath(t)
	must(t, os.WriteFile(path, data, 0o600))
	storetest.CheckFixture(t, open(t, path, nil))
}
