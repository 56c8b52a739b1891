package args

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"math"
	"strconv"
	"strings"
)

// Digest hashes valid JSON so that spacing, key order, escapes and the spelling
// of numbers make no difference. An empty raw is null. Unless exact is set,
// numbers beyond MaxNumber that round to one float64 are alike too.
func Digest(raw string, exact bool) [sha256.Size]byte {
	var value any
	decoder := json.NewDecoder(strings.NewReader(raw))
	decoder.UseNumber()
	_ = decoder.Decode(&value)                          // valid or empty
	canonical, _ := json.Marshal(respell(value, exact)) // plain data always marshals, with sorted keys
	return sha256.Sum256(canonical)
}

// ShortDigest is the first half of Digest, in hexadecimal.
func ShortDigest(raw string, exact bool) string {
	digest := Digest(raw, exact)
	return hex.EncodeToString(digest[:16])
}

func respell(value any, exact bool) any {
	switch v := value.(type) {
	case json.Number:
		f, err := v.Float64()
		switch {
		case f == 0: // also -0
			return 0
		case err == nil && (!exact || math.Abs(f) <= MaxNumber):
			return json.Number(strconv.FormatFloat(f, 'g', -1, 64))
		}
	case []any:
		for i := range v {
			v[i] = respell(v[i], exact)
		}
	case map[string]any:
		for key := range v {
			v[key] = respell(v[key], exact)
		}
	}
	return value
}
