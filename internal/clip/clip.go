// Package clip cuts long output down to size. It keeps both ends, since errors come last.
package clip

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sort"

	"github.com/toolgate/toolgate/internal/printable"
)

// Note marks the place where n bytes were cut.
func Note(n int) string { return fmt.Sprintf("\n[... %d bytes cut ...]\n", n) }

// Text keeps at most the first and last n/2 bytes of a text longer than n, with a Note between.
func Text(s string, n int) string {
	if len(s) <= n {
		return s
	}
	head, tail := printable.Head(s, n-n/2), printable.Tail(s, n/2)
	return head + Note(len(s)-len(head)-len(tail)) + tail
}

// minKept is the least that is kept of a string in JSON.
const minKept = 16

// JSON cuts the longest strings in valid JSON so that all of it, notes
// included, fits n bytes. It reports false if that is not enough.
func JSON(raw []byte, n int) (fitted []byte, ok bool) {
	value := decode(raw)
	// Search for the most bytes that any string may keep.
	over := sort.Search(max(n-minKept, 0)+1, func(i int) bool { return len(encode(shorten(value, minKept+i))) > n })
	if over == 0 {
		return nil, false
	}
	return encode(shorten(value, minKept+over-1)), true
}

// shorten returns a copy of value in which no string keeps more than n bytes.
func shorten(value any, n int) any {
	switch v := value.(type) {
	case string:
		if short := Text(v, n); len(short) < len(v) {
			return short
		}
	case []any:
		list := make([]any, len(v))
		for i := range v {
			list[i] = shorten(v[i], n)
		}
		return list
	case map[string]any:
		object := make(map[string]any, len(v))
		for key := range v {
			object[key] = shorten(v[key], n)
		}
		return object
	}
	return value
}

// Plain respells valid JSON with no spaces and as few escapes as it can.
func Plain(raw string) string { return string(encode(decode([]byte(raw)))) }

func decode(raw []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	return value
}

func encode(value any) []byte {
	var b bytes.Buffer
	encoder := json.NewEncoder(&b)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // plain data always marshals
	return bytes.TrimSuffix(b.Bytes(), []byte("\n"))
}
