// Package args reads the arguments of a tool call, so that what a rule judges
// is what any JSON decoder will give the handler.
package args

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Path names values in a call: args.files.#.name, or caller.grant.
type Path struct {
	Text     string // as it was written
	OfCaller bool   // it starts with caller, not args
	Steps    []Step // what follows that first word
}

// A Step is one part of a Path.
type Step struct {
	Key   string
	Index int  // the key as a place in a list, or -1
	Each  bool // #: every element of a list
}

// ParsePath reads a path. It refuses the rest of gjson's syntax, whose
// wildcards and queries would pick values that a reader does not expect.
func ParsePath(text string) (Path, error) {
	var steps []Step
	var key strings.Builder
	plain := true // no character of the key was escaped
	for i := 0; i <= len(text); i++ {
		switch {
		case i == len(text) || text[i] == '.':
			step, err := newStep(key.String(), plain)
			if err != nil {
				return Path{}, err
			}
			steps, plain = append(steps, step), true
			key.Reset()
		case text[i] == '\\' && i+1 < len(text):
			i++
			key.WriteByte(text[i])
			plain = false
		case text[i] == '[':
			return Path{}, errors.New("write an element as args.list.0, and every element as args.list.#")
		case strings.IndexByte(`*?|\`, text[i]) >= 0,
			key.Len() == 0 && strings.IndexByte("@!{", text[i]) >= 0,
			plain && key.String() == "#":
			return Path{}, errors.New(`a path has no wildcards, queries or modifiers; put \ before a character that is part of a key`)
		default:
			key.WriteByte(text[i])
		}
	}
	p := Path{Text: text, OfCaller: steps[0].Key == "caller", Steps: steps[1:]}
	switch {
	case p.OfCaller && !slices.Contains([]string{"caller.grant", "caller.tenant", "caller.scopes", "caller.scopes.#"}, text):
		return Path{}, errors.New("the caller has caller.grant, caller.tenant and caller.scopes")
	case !p.OfCaller && steps[0].Key != "args":
		return Path{}, errors.New(`a path starts with "args" or "caller", as in args.language`)
	case len(p.Steps) > 0 && p.Steps[0].Each:
		return Path{}, errors.New("args is an object, so # cannot follow it")
	case len(p.Steps) > MaxDepth:
		return Path{}, fmt.Errorf("the path is deeper than %d levels", MaxDepth)
	}
	return p, nil
}

func newStep(key string, plain bool) (Step, error) {
	switch {
	case key == "":
		return Step{}, errors.New("the path has an empty key")
	case plain && key != strings.TrimSpace(key):
		return Step{}, errors.New(`a key starts or ends with a space; remove it, or put \ before it`)
	}
	step := Step{Key: key, Index: -1, Each: plain && key == "#"}
	if n, err := strconv.ParseUint(key, 10, 31); err == nil {
		step.Index = int(n)
	}
	return step, nil
}

// Many reports whether the path can name more than one value.
func (p *Path) Many() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Each })
}
