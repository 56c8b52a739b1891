package printable

import (
	"strings"
	"testing"
)

func TestReveal(t *testing.T) {
	for _, c := range []struct{ in, line, text string }{
		{"plain 日本語 é", "plain 日本語 é", "plain 日本語 é"},
		{"a\n\tb\r", "a⟨U+000A⟩⟨U+0009⟩b⟨U+000D⟩", "a\n\tb⟨U+000D⟩"},
		{"\x1b[2J\u202e\u200b\u00a0", "⟨U+001B⟩[2J⟨U+202E⟩⟨U+200B⟩⟨U+00A0⟩", "⟨U+001B⟩[2J⟨U+202E⟩⟨U+200B⟩⟨U+00A0⟩"},
		{"\u3164\ufe0f\U000e0041\u2028", "⟨U+3164⟩⟨U+FE0F⟩⟨U+E0041⟩⟨U+2028⟩", "⟨U+3164⟩⟨U+FE0F⟩⟨U+E0041⟩⟨U+2028⟩"},
		{"⟨U+0041⟩", "⟨U+27E8⟩U+0041⟩", "⟨U+27E8⟩U+0041⟩"},
	} {
		if line, text := Line(c.in), Text(c.in); line != c.line || text != c.text {
			t.Errorf("%q: got %q and %q, want %q and %q", c.in, line, text, c.line, c.text)
		}
	}
}

func TestCutsFallBetweenCharacters(t *testing.T) {
	for n, want := range map[int][2]string{-1: {"", ""}, 2: {"", ""}, 4: {"日", "語"}, 6: {"日本", "本語"}, 99: {"日本語", "日本語"}} {
		if got := [2]string{Head("日本語", n), Tail("日本語", n)}; got != want {
			t.Errorf("%d bytes: got %q, want %q", n, got, want)
		}
	}
	if got, want := Quote(strings.Repeat("語", 100)), `"`+strings.Repeat("語", 42)+`…"`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
