// Package shell decides which commands a shell script runs, for the policy
// operators runs_only and runs_any.
//
// A script is read as a new bash process would read it. Where the parser may
// disagree with bash, or bash would run text that is only known at run time,
// the script cannot be judged.
package shell

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// A List is the value of a runs_only or runs_any condition.
// It is safe for concurrent use.
type List struct {
	allow     bool
	commands  map[string][]entry // by program
	variables map[string]bool    // those that an allow-list lets a script set
}

// An entry is what follows the program in a listed command.
type entry struct {
	listed string // the whole command, as the policy spells it
	words  []string
	flags  string // a deny-list keeps short flags apart from the words
}

// AllowList compiles the entries of runs_only.
func AllowList(entries []string) (*List, error) { return newList(entries, true) }

// DenyList compiles the entries of runs_any.
func DenyList(entries []string) (*List, error) { return newList(entries, false) }

func newList(entries []string, allow bool) (*List, error) {
	l := &List{allow: allow, commands: map[string][]entry{}, variables: map[string]bool{}}
	for _, text := range entries {
		if err := l.add(text); err != nil {
			return nil, fmt.Errorf("%s: %w", quote(text), err)
		}
	}
	return l, nil
}

func (l *List) add(text string) error {
	if strings.Contains(text, "*") {
		return errors.New(`words match whole, so "*" has no meaning; write the first words alone, such as "git status", which covers any further arguments`)
	}
	var words []string
	unread := text
	for node, err := range syntax.NewParser().WordsSeq(&reader{rest: text}) {
		if err != nil {
			break
		}
		unread = after(text, node)
		w := readWord(text, node)
		if w.open && !w.home {
			return fmt.Errorf("the shell would expand %s; write the word that it stands for, or quote it", quote(w.text))
		}
		words = append(words, w.text)
	}
	if len(words) == 0 || words[0] == "" || !only(unread, " \t\n") || strings.Contains(strings.TrimSpace(text), "\n") {
		return errors.New(`write one command in plain words, such as "git status"`)
	}
	if name, value, ok := strings.Cut(words[0], "="); ok && syntax.ValidName(name) {
		if !l.allow {
			return errors.New(`runs_any takes no variables; write a command, such as "git push"`)
		}
		if value != "" || len(words) > 1 {
			return fmt.Errorf("list the variable alone, as %q, and the command as another entry", name+"=")
		}
		l.variables[name] = true
		return nil
	}
	program, e := words[0], entry{listed: text}
	if !l.allow {
		program = path.Base(program)
	}
	for _, w := range words[1:] {
		if !l.allow && program != "find" && isFlagGroup(w) {
			e.flags += w[1:]
		} else {
			e.words = append(e.words, w)
		}
	}
	l.commands[program] = append(l.commands[program], e)
	return nil
}

// Script returns the operator's truth value for a script. The cause names what
// made runs_only false or runs_any true. An error means that the script cannot
// be judged, and that none of its commands settles the matter.
func (l *List) Script(script string) (holds bool, cause string, err error) {
	j := newJudge(l, len(script))
	j.script(script, "bash")
	return j.result()
}

// Argv is like [List.Script] for a command that is started without a shell.
func (l *List) Argv(argv []string) (holds bool, cause string, err error) {
	if len(argv) == 0 {
		return false, "", errors.New("the list names no program")
	}
	size, args := 0, make([]word, len(argv))
	for i, arg := range argv {
		if strings.Contains(arg, "\x00") {
			return false, "", errors.New("an argument holds a NUL character")
		}
		size, args[i] = size+len(arg)+1, word{text: arg}
	}
	j := newJudge(l, size)
	j.command(args)
	return j.result()
}

// startsWith compares arguments with an entry of an allow-list. If they do not
// surely match, n counts the arguments that do, and maybe tells whether a
// run-time word is next that could.
func (e entry) startsWith(args []word) (ok bool, n int, maybe bool) {
	for i, want := range e.words {
		if i == len(args) {
			return false, i, false
		}
		if w := args[i]; !w.is(want) {
			return false, i, w.could(want) && (!w.open || strings.HasPrefix(want, w.head))
		}
	}
	return true, len(e.words), false
}

// within compares arguments with an entry of a deny-list. With guess, run-time
// words stand for whatever would complete the match.
func (e entry) within(args []word, guess bool) bool {
	words, flags, operands := e.words, []byte(e.flags), false
	for _, w := range args {
		w.text = strings.TrimSuffix(w.text, "\r")
		for len(words) > 0 && (w.is(words[0]) || guess && w.could(words[0])) {
			if words = words[1:]; !w.many {
				break
			}
		}
		if guess && !operands && w.couldBeFlags() {
			flags = nil
		}
		group := shortFlags(w.start())
		flags = slices.DeleteFunc(flags, func(c byte) bool { return strings.IndexByte(group, c) >= 0 })
		operands = operands || w.is("--")
	}
	return len(words) == 0 && len(flags) == 0
}

// shortFlags returns "rf" for "-rf", and "i" for "-i.bak".
func shortFlags(s string) string {
	s, ok := strings.CutPrefix(s, "-")
	if !ok {
		return ""
	}
	return s[:len(s)-len(strings.TrimLeft(s, alphanumeric))]
}

// isFlagGroup tells "-rf" from a long option with one dash, such as
// "-auto-approve" or "-delete": no group repeats a letter.
func isFlagGroup(s string) bool {
	letters := slices.Compact(slices.Sorted(slices.Values([]byte(shortFlags(s)))))
	return len(s) > 1 && len(letters) == len(s)-1
}

// quote makes text fit for a message.
func quote(s string) string {
	const most = 60
	if len(s) > most {
		s = strings.ToValidUTF8(s[:most], "") + "..."
	}
	return fmt.Sprintf("%q", strings.ReplaceAll(s, returnStandIn, "\r"))
}
