package main

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/toolgate/toolgate/internal/storetest"
)

func TestRunsShareALimit(t *testing.T) {
	url, grant := storetest.Address(t, "TOOLGATE_TEST_POSTGRES"), rand.Text()
	for _, want := range []int{2, 0} {
		var out strings.Builder
		storetest.Must(t, run(t.Context(), url, grant, &out))
		if got := out.String(); strings.Count(got, "searched") != want || strings.Count(got, "limited to 2") != 3-want {
			t.Errorf("want %d of 3 calls admitted, got:\n%s", want, got)
		}
	}
}
