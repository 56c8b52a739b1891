package rule

import (
	"regexp/syntax"
	"unicode"
	"unicode/utf8"
)

// An alphabet marks the ASCII characters that a pattern's matches can hold.
// Every other byte counts as marked, so that no character is ever cut in two.
type alphabet [utf8.RuneSelf]bool

func (a *alphabet) has(b byte) bool { return b >= utf8.RuneSelf || a[b] }

func (a *alphabet) add(re *syntax.Regexp) {
	switch re.Op {
	case syntax.OpLiteral:
		for _, r := range re.Rune {
			a.addRange(r, r)
			for other := unicode.SimpleFold(r); other != r && re.Flags&syntax.FoldCase != 0; other = unicode.SimpleFold(other) {
				a.addRange(other, other)
			}
		}
	case syntax.OpCharClass: // the parser has already folded it
		for i := 0; i < len(re.Rune); i += 2 {
			a.addRange(re.Rune[i], re.Rune[i+1])
		}
	case syntax.OpAnyCharNotNL:
		a.addRange(0, '\n'-1)
		a.addRange('\n'+1, unicode.MaxRune)
	case syntax.OpAnyChar:
		a.addRange(0, unicode.MaxRune)
	}
	for _, sub := range re.Sub {
		a.add(sub)
	}
}

func (a *alphabet) addRange(lo, hi rune) {
	for r := lo; r <= min(hi, unicode.MaxASCII); r++ {
		a[r] = true
	}
}

// around returns the stretch of s in which any match that holds s[at] must lie.
// It takes in one byte from outside the alphabet on each side. No match can
// hold those, so ^, $ and \b see there what they see in the whole text.
func (a *alphabet) around(s string, at int) (from, to int) {
	from, to = at-1, at+1
	for from >= 0 && a.has(s[from]) {
		from--
	}
	for to < len(s) && a.has(s[to]) {
		to++
	}
	return max(from, 0), min(to+1, len(s))
}
