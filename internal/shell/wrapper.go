package shell

import (
	"cmp"
	"slices"
	"strings"
)

// A wrapper is a program that runs the command after its own arguments.
type wrapper struct {
	short    string // the short options that take a value
	optional string // those that take one only in the same word
	long     string // the long options that take a value
	operands int    // how many words stand between the options and the command
	query    string // the short options with which it runs nothing
	shell    bool   // without a command it starts a shell
}

var wrappers = map[string]wrapper{
	"builtin":   {},
	"busybox":   {},
	"chroot":    {long: "groups userspec", operands: 1, shell: true},
	"chrt":      {short: "DPT", long: "sched-deadline sched-period sched-runtime", operands: 1, query: "p"},
	"command":   {query: "vV"},
	"doas":      {short: "aCu"},
	"env":       {short: "aCPSu", long: "argv0 chdir split-string unset"},
	"exec":      {short: "a"},
	"flock":     {short: "Ew", long: "conflict-exit-code timeout wait", operands: 1},
	"ionice":    {short: "cnpPu", long: "class classdata pgid pid uid"},
	"nice":      {short: "n", long: "adjustment"},
	"nocorrect": {},
	"noglob":    {},
	"nohup":     {},
	"repeat":    {operands: 1},
	"setsid":    {},
	"stdbuf":    {short: "eio", long: "error input output"},
	"strace":    {short: "abeEIoOpPsSuUX", long: "attach env output trace user"},
	"su":        {short: "cgGsw", long: "command group shell supp-group", shell: true},
	"sudo":      {short: "aCcDghpRrTtUu", long: "auth-type chdir chroot close-from command-timeout group host login-class other-user prompt role type user", query: "el"},
	"taskset":   {operands: 1, query: "p"},
	"time":      {short: "fo", long: "format output"},
	"timeout":   {short: "ks", long: "kill-after signal", operands: 1},
	"watch":     {short: "nq", optional: "d", long: "equexit interval"},
	"xargs":     {short: "adEIJLnPRsS", optional: "eil", long: "arg-file delimiter max-args max-chars max-procs process-slot-var"},
}

// An option has its name without dashes, and a value if it takes one.
type option struct {
	name  string
	value word
}

// options reads leading options as getopt_long does.
func (j *judge) options(args []word, w wrapper) (options []option, rest []word) {
	var seen [256]bool
	for len(args) > 0 && strings.HasPrefix(args[0].start(), "-") {
		arg := args[0]
		if args = args[1:]; arg.is("--") {
			break
		}
		text := arg.start()[1:]
		name, attached, inline, valued := "", "", false, false
		if long, ok := strings.CutPrefix(text, "-"); ok {
			name, attached, inline = strings.Cut(long, "=")
			valued = name != "login" && strings.Contains(" "+w.long, " "+name) // a prefix will do
			name = "-" + name
		} else {
			for ; text != "" && !strings.Contains(w.short+w.optional, text[:1]); text = text[1:] {
				if !seen[text[0]] {
					seen[text[0]], options = true, append(options, option{name: text[:1]})
				}
			}
			if text != "" {
				name, attached = text[:1], text[1:]
				inline, valued = attached != "", strings.Contains(w.short, name)
			}
		}
		if arg.open && !inline {
			j.unsafe(arg.text, plain)
		} else if arg.many {
			j.oneWord(arg)
		}
		value := word{text: attached}
		if arg.open {
			value = word{text: arg.text, open: true}
		} else if valued && !inline && len(args) > 0 {
			if value, args = args[0], args[1:]; value.many {
				j.oneWord(value)
			}
		}
		if name != "" {
			options = append(options, option{name, value})
		}
	}
	return options, args
}

// is reports whether o is the short option, or a prefix of the long one.
func (o option) is(short, long string) bool {
	return o.name == short || len(o.name) > 1 && strings.HasPrefix(long, o.name)
}

// unwrap judges the command that a wrapper runs.
func (j *judge) unwrap(name string, w wrapper, args []word) {
	options, args := j.options(args, w)
	replace, direct := "", name != "watch"
	for _, o := range options {
		switch {
		case strings.Contains(w.query, o.name):
			return
		case name == "env" && o.is("S", "-split-string"):
			if o.value.open || strings.ContainsAny(o.value.text, `\'"$#`) {
				j.doubt("the string %s of env is not plain words", quote(o.value.text))
			}
			split := []word{{text: "env"}}
			for field := range strings.FieldsSeq(o.value.text) {
				split = append(split, word{text: field})
			}
			j.command(append(split, args...))
			return
		case name == "xargs" && (o.is("i", "-replace") || o.name == "I" || o.name == "J"):
			if replace = cmp.Or(o.value.text, "{}"); o.value.open {
				j.unsafe(replace, plain)
			}
		case name == "su" && o.is("c", "-command"):
			j.code([]word{o.value}, "sh")
			w.shell = false
		case name == "watch" && o.is("x", "-exec"):
			direct = true
		case (name == "sudo" || name == "doas") && (o.is("s", "-shell") || o.is("i", "-login")):
			w.shell = true
		}
	}
	for ; len(args) > 0 && w.operands > 0; w.operands, args = w.operands-1, args[1:] {
		if args[0].couldBeFlags() || args[0].many {
			j.oneWord(args[0])
		}
	}
	for ; len(args) > 0 && (name == "env" || name == "sudo" || name == "time") && strings.Contains(args[0].start(), "="); args = args[1:] {
		variable, value, _ := strings.Cut(args[0].start(), "=")
		if args[0].open {
			value = ""
		}
		if j.set(variable, word{text: value, open: args[0].open}); args[0].many {
			j.oneWord(args[0])
		}
	}
	switch {
	case name == "su" && len(args) > 0 && (w.shell || len(args) > 1): // more options may follow the user
		j.command(append([]word{{text: name}}, args[1:]...))
	case name == "flock" && len(args) > 1 && (args[0].is("-c") || args[0].is("--command")):
		j.code(args[1:2], "sh")
	case len(args) == 0 && w.shell:
		j.doubt("the commands that %s reads are only known at run time", name)
	case name == "su":
	case !direct:
		j.code(args, "sh")
	case name == "xargs" && replace != "":
		j.command(j.fill(args, replace, ""))
	case name == "xargs" && len(args) > 0:
		j.command(append(slices.Clip(args), word{text: "the input of xargs", open: true, many: true, split: true}))
	default:
		j.command(args)
	}
}

// find judges the commands of -exec and its kin.
func (j *judge) find(args []word) {
	// No path that is found looks like an option, and all start with the one starting point.
	root := ""
	if len(args) > 1 && !args[0].many && !startsWithAny(args[0].start(), "-(!") && strings.HasPrefix(args[1].start(), "-") {
		root = args[0].start()
	}
	for i, w := range args {
		if w.split {
			j.rely(w, plain)
		}
		if !slices.ContainsFunc([]string{"-exec", "-execdir", "-ok", "-okdir"}, func(s string) bool { return w.is(s) || w.could(s) }) {
			continue
		}
		end := i + 1
		for end < len(args) && !args[end].is(";") && (!args[end].is("+") || !args[end-1].is("{}")) {
			end++
		}
		head := root
		if !w.is("-exec") && !w.is("-ok") {
			head = "./"
		}
		if !j.spend(end - i) {
			return
		}
		if w.open && (end == len(args) || strings.HasPrefix(args[i+1].start(), "-")) {
			continue
		}
		command := j.fill(args[i+1:end], "{}", head)
		for k := range command {
			command[k].operand = args[i+1+k].is("{}")
		}
		j.command(command)
	}
}

// fill opens the words that hold a placeholder, whose value starts with head.
func (j *judge) fill(args []word, placeholder, head string) []word {
	args = slices.Clone(args)
	for i, w := range args {
		if !j.spend(len(w.text)) {
			return nil
		}
		if before, _, ok := strings.Cut(w.text, placeholder); ok && !w.open {
			tail := w.text[strings.LastIndex(w.text, placeholder)+len(placeholder):]
			args[i] = word{text: w.text, open: true, head: before + head, tail: tail}
		} else if ok {
			args[i].head, args[i].tail = "", ""
		}
	}
	return args
}
