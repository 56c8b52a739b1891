package rule

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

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

// A matcher is a regexp that is run only on text which holds a literal that
// every match must hold. Looking for a literal is tens of times faster.
type matcher struct {
	re    *regexp.Regexp
	needs []literal // a match holds at least one of these; nil if none is known
}

type literal struct {
	text string
	fold bool // the text is ASCII, and matches in either case
}

// maxLiterals bounds the passes over a text.
const maxLiterals = 32

func newMatcher(pattern string) (*matcher, error) {
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil, err
	}
	m := &matcher{}
	if m.re, err = regexp.Compile(pattern); err != nil {
		return nil, err
	}
	m.needs = needed(tree)
	if slices.ContainsFunc(m.needs, func(l literal) bool { return l.fold }) {
		// The Kelvin sign and the long s are the only others that fold to ASCII letters.
		m.needs = append(m.needs, literal{text: "\u212a"}, literal{text: "\u017f"})
	}
	return m, nil
}

func (m *matcher) match(s string) bool {
	for _, l := range m.needs {
		if l.fold && containsFold(s, l.text) || !l.fold && strings.Contains(s, l.text) {
			return m.re.MatchString(s)
		}
	}
	return m.needs == nil && m.re.MatchString(s)
}

// containsFold reports whether s holds the ASCII text in any case. It may also
// say yes for other text, since it takes [ for { and the like.
func containsFold(s, text string) bool {
	const lower = 0x20
	for i := 0; i+len(text) <= len(s); i++ {
		n := 0
		for n < len(text) && s[i+n]|lower == text[n]|lower {
			n++
		}
		if n == len(text) {
			return true
		}
	}
	return false
}

// needed returns literals of which every match of re holds one, or nil.
func needed(re *syntax.Regexp) (needs []literal) {
	switch re.Op {
	case syntax.OpLiteral:
		fold := re.Flags&syntax.FoldCase != 0
		// U+FFFD also matches invalid bytes, and containsFold knows only ASCII.
		for part := range strings.FieldsFuncSeq(string(re.Rune), func(r rune) bool {
			return r == utf8.RuneError || fold && r >= utf8.RuneSelf
		}) {
			needs = better(needs, []literal{{part, fold}})
		}
	case syntax.OpCharClass:
		for i := 0; i < len(re.Rune); i += 2 {
			for r := re.Rune[i]; r <= re.Rune[i+1]; r++ {
				if len(needs) == 8 || string(r) == string(utf8.RuneError) {
					return nil
				}
				needs = append(needs, literal{text: string(r)})
			}
		}
	case syntax.OpCapture, syntax.OpPlus:
		return needed(re.Sub[0])
	case syntax.OpRepeat:
		if re.Min > 0 {
			return needed(re.Sub[0])
		}
	case syntax.OpConcat:
		for _, sub := range re.Sub {
			needs = better(needs, needed(sub))
		}
	case syntax.OpAlternate:
		for _, sub := range re.Sub {
			more := needed(sub)
			if needs = append(needs, more...); more == nil || len(needs) > maxLiterals {
				return nil
			}
		}
	}
	return needs
}

// better returns the set that is less likely to turn up by chance.
func better(a, b []literal) []literal {
	shortest := func(set []literal) int {
		if set == nil {
			return 0
		}
		return len(slices.MinFunc(set, func(x, y literal) int { return len(x.text) - len(y.text) }).text)
	}
	if sa, sb := shortest(a), shortest(b); sb > sa || sb == sa && len(b) < len(a) {
		return b
	}
	return a
}
