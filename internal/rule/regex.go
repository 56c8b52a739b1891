package rule

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"

	"github.com/toolgate/toolgate/internal/args"
)

func regex(pattern args.Value) (test, error) {
	if pattern.Kind != args.String {
		return nil, fmt.Errorf("want a pattern as a string, and it is %s", pattern.Kind)
	}
	if strings.Contains(pattern.Text, "\b") {
		return nil, errors.New(`the pattern holds a backspace, which is what \b means inside double quotes; write \\b`)
	}
	m, err := newMatcher(pattern.Text)
	if err != nil {
		return nil, fmt.Errorf("%w (the syntax is RE2, with no lookaround or backreferences)", err)
	}
	return onString(func(s string) (Truth, string) { return truth(m.match(s)), "" }), nil
}

// A matcher is a regexp that is run only around the literals of which every
// match must hold one. Looking for a literal is tens of times faster.
type matcher struct {
	re       *regexp.Regexp
	finders  []*finder // nil if no such literals are known
	alphabet alphabet
}

func newMatcher(pattern string) (*matcher, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	m := &matcher{}
	if m.re, err = regexp.Compile(pattern); err != nil {
		return nil, err
	}
	m.alphabet.add(tree)
	needs := needed(tree)
	if slices.ContainsFunc(needs, func(l literal) bool { return l.fold }) {
		// The Kelvin sign and the long s are the only others that fold to ASCII letters.
		needs = append(needs, literal{text: "\u212a"}, literal{text: "\u017f"})
	}
	for group := range slices.Chunk(needs, 8) {
		m.finders = append(m.finders, newFinder(group))
	}
	return m, nil
}

func (m *matcher) match(s string) bool {
	budget := len(s) / 2 // past it, one run on the whole text is cheaper
	for _, f := range m.finders {
		for at := f.find(s, 0); at < len(s); at = f.find(s, at) {
			var from int
			from, at = m.alphabet.around(s, at)
			if budget -= at - from; budget < 0 {
				return m.re.MatchString(s)
			}
			if m.re.MatchString(s[from:at]) {
				return true
			}
		}
	}
	return m.finders == nil && m.re.MatchString(s)
}

// A finder looks for the starts of several literals in one pass, by the
// shift-and method: each byte of each literal has one bit of a word.
type finder struct {
	firsts, lasts uint64
	places        [256]uint64 // for each byte, the bits at which it may stand
}

func newFinder(literals []literal) *finder {
	f, bit := new(finder), uint64(1)
	for _, l := range literals {
		f.firsts |= bit
		text := l.text[:min(len(l.text), 64/len(literals))]
		for i := range len(text) {
			f.places[text[i]] |= bit
			if l.fold {
				f.places[text[i]^('a'-'A')] |= bit // for other than a letter, a harmless extra
			}
			if i == len(text)-1 {
				f.lasts |= bit
			}
			bit <<= 1
		}
	}
	return f
}

// find returns the index of a byte in the first literal of s[from:], or len(s).
func (f *finder) find(s string, from int) int {
	var matched uint64 // the bits up to which some literal matches here
	for i, b := range []byte(s[from:]) {
		if matched = (matched<<1 | f.firsts) & f.places[b]; matched&f.lasts != 0 {
			return from + i
		}
	}
	return len(s)
}
