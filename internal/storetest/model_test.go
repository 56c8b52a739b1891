package storetest

import (
	"testing"

	"github.com/anishathalye/porcupine"

	"github.com/toolgate/toolgate/counter"
)

func TestMemoryConforms(t *testing.T) { Conform(t, counter.NewMemory()) }

func TestSeparateStoresAreNotLinearizable(t *testing.T) {
	if result := linearizable(t, []counter.Store{counter.NewMemory(), counter.NewMemory()}); result != porcupine.Illegal {
		t.Errorf("the history is %s", result)
	}
}
