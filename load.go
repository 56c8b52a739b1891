package toolgate

import (
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/toolgate/toolgate/internal/document"
)

// A loader turns a document into a Policy. It checks shapes and spellings,
// leaves meanings to the compiler, and finds the compiler's faults in the file.
type loader struct {
	policy   Policy
	problems document.Problems
	origins  map[string]document.Cursor // where parts of the policy were written, by JSON Pointer
}

// parse returns the policy in a document, and the compiled form that validated it.
func parse(file string, data []byte) (*Policy, *compiled, error) {
	l := loader{origins: map[string]document.Cursor{}}
	var built *compiled
	root, err := document.Parse(data)
	if problem, ok := errors.AsType[*document.Problem](err); ok {
		l.problems = append(l.problems, problem)
	} else {
		l.readPolicy(document.Read(root, &l.problems))
		var faults []fault
		built, faults = build(&l.policy, len(l.problems) == 0)
		l.locate(faults)
	}
	for _, p := range l.problems {
		p.File = file
	}
	if err := l.problems.Err(); err != nil {
		return nil, nil, err
	}
	return &l.policy, built, nil
}

// locate adds the compiler's faults, except where the value was unreadable to begin with.
func (l *loader) locate(faults []fault) {
	reported := map[string]bool{}
	for _, p := range l.problems {
		reported[p.Path] = true
	}
	for _, f := range faults {
		c, path := l.find(f.at.pointer)
		if !reported[path] && !reported[c.Path] {
			c.Path = path
			c.Errorf("%s", f.message)
		}
	}
}

// find returns the nearest value in the file to a part of the policy, and that part's path.
func (l *loader) find(pointer string) (c document.Cursor, path string) {
	if c, ok := l.origins[pointer]; ok {
		return c, c.Path
	}
	slash := strings.LastIndexByte(pointer, '/')
	parent, path := l.find(pointer[:slash])
	key := pointer[slash+1:]
	if i, err := strconv.Atoi(key); err == nil && i < len(parent.Items) {
		c = parent.Element(i)
		return c, c.Path
	}
	c, _ = parent.Child(key)
	return c, document.Join(path, key)
}

func (l *loader) readPolicy(root document.Cursor) {
	p := &l.policy
	l.origins[""] = root
	if root.Kind != document.Object {
		root.Errorf("a policy is an object with keys such as default and tools; found %s", root.Kind)
		return
	}
	var tools *document.Cursor
	root.ObjectAdvising(document.Keys{
		"$schema":     func(c document.Cursor) { c.Prose() },
		"version":     readVersion,
		"description": set(&p.Description, document.Cursor.Prose),
		"default":     keyword(&p.Default),
		"shadow":      set(&p.Shadow, document.Cursor.Bool),
		"hide":        list(&p.Hide, document.Cursor.Name),
		"hide_denied": set(&p.HideDenied, document.Cursor.Bool),
		"all_tools":   func(c document.Cursor) { l.readTool(c, &p.AllTools, allTools, "") },
		"tools":       func(c document.Cursor) { tools = &c },
		"tests":       list(&p.Tests, readTest),
	}, adviseOnFragment)
	if tools != nil {
		l.readTools(*tools) // last, since the tool "*" adds to all_tools
	}
}

func adviseOnFragment(key string, value *document.Node) string {
	if value.Kind != document.Object || document.Nearest(key, []string{"tools", "all_tools"}) != "" {
		return ""
	}
	return `if it is a tool, it belongs under "tools"`
}

func readVersion(c document.Cursor) {
	if v := c.Keyword(); v != "" && v != "1" && v != "1.0" {
		c.Errorf("this release reads version 1, not %q", v)
	}
}

func (l *loader) readTools(tools document.Cursor) {
	for name, c := range tools.Members() {
		if name == "*" {
			l.readTool(c, &l.policy.AllTools, allTools, "")
			continue
		}
		if l.policy.Tools == nil {
			l.policy.Tools = map[string]Tool{}
		}
		var t Tool
		l.readTool(c, &t, toolPlace(name), name)
		l.policy.Tools[name] = t
	}
}

// A toolLoader reads one tool, or all_tools if it has no name.
type toolLoader struct {
	*loader
	tool *Tool
	at   place
	name string
}

func (l *loader) readTool(c document.Cursor, t *Tool, at place, name string) {
	if _, both := l.origins[at.pointer]; !both {
		l.origins[at.pointer] = c
	} else if slices.ContainsFunc(c.Fields, func(f document.Field) bool { return f.Key.Text != "rules" }) {
		c.AtKey().Errorf(`"*" is another name for all_tools; write these keys there`)
		return
	}
	tl := toolLoader{l, t, at, name}
	later := func(document.Cursor) {}
	c.ObjectAdvising(document.Keys{
		"description":      set(&t.Description, document.Cursor.Prose),
		"action":           keyword(&t.Action),
		"reason":           set(&t.Reason, document.Cursor.Prose),
		"hide":             set(&t.Hide, document.Cursor.Bool),
		"require":          list(&t.Require, readRule),
		"deny_if":          list(&t.DenyIf, readRule),
		"approval_if":      list(&t.ApprovalIf, readRule),
		"approval_timeout": set(&t.ApprovalTimeout, document.Cursor.Duration),
		"limits":           list(&t.Limits, readLimit),
		"concurrency":      list(&t.Concurrency, readConcurrency),
		"timeout":          set(&t.Timeout, document.Cursor.Duration),
		"max_output_bytes": set(&t.MaxOutputBytes, document.Cursor.Positive),
		"rate_limit":       later,
		"rules":            later,
	}, adviseOnDialect)
	// What these two add comes after what the file lists, wherever they stand in it.
	if rate, ok := c.Child("rate_limit"); ok {
		tl.addRate(rate, ScopeGrant, "")
	}
	if rules, ok := c.Child("rules"); ok {
		for _, r := range rules.Elements() {
			tl.readDialectRule(r)
		}
	}
}

// addRate reads either form of rate_limit. Scope is that of the "10/minute" form.
func (l toolLoader) addRate(c document.Cursor, scope Scope, onDeny string) {
	limit := Limit{Scope: scope, OnDeny: onDeny}
	ok := true
	if c.Kind == document.Object {
		limit.Scope = ScopeSession
		c.Object(limitKeys(&limit), "max", "window")
	} else {
		limit.Max, limit.Window, ok = c.Rate()
	}
	if ok {
		l.addLimit(c, limit)
	}
}

func (l toolLoader) addLimit(origin document.Cursor, limit Limit) {
	at := l.at.key("limits").index(len(l.tool.Limits))
	l.origins[at.pointer] = origin
	l.tool.Limits = append(l.tool.Limits, limit)
}

func readLimit(c document.Cursor) (l Limit) {
	c.Object(limitKeys(&l), "max", "window")
	return l
}

func limitKeys(l *Limit) document.Keys {
	return document.Keys{
		"counter":        set(&l.Counter, document.Cursor.Name),
		"max":            set(&l.Max, document.Cursor.Whole),
		"window":         set(&l.Window, document.Cursor.Duration),
		"algorithm":      keyword(&l.Algorithm),
		"scope":          set(&l.Scope, readScope),
		"per":            set(&l.Per, readPath),
		"when":           list(&l.When, readCondition),
		"increment":      set(&l.Increment, document.Cursor.Positive),
		"increment_from": set(&l.IncrementFrom, readCost),
		"refund":         keyword(&l.Refund),
		"on_deny":        set(&l.OnDeny, document.Cursor.Prose),
		"shadow":         set(&l.Shadow, document.Cursor.Bool),
	}
}

func readConcurrency(c document.Cursor) (cc Concurrency) {
	c.Object(document.Keys{
		"counter": set(&cc.Counter, document.Cursor.Name),
		"max":     set(&cc.Max, document.Cursor.Whole),
		"scope":   set(&cc.Scope, readScope),
		"per":     set(&cc.Per, readPath),
		"on_deny": set(&cc.OnDeny, document.Cursor.Prose),
		"shadow":  set(&cc.Shadow, document.Cursor.Bool),
	}, "max")
	return cc
}

func readScope(c document.Cursor) Scope {
	if scope := Scope(c.Keyword()); scope != "server" {
		return scope
	}
	return ScopeGlobal
}

func readPath(c document.Cursor) string {
	text := c.Name()
	if path := strings.TrimSpace(text); path != "" && !strings.HasSuffix(path, `\`) {
		return path
	}
	return text
}

func readCost(c document.Cursor) string {
	path := readPath(c)
	if strings.EqualFold(path, "usage."+durationMeter) {
		return strings.ToLower(path)
	}
	return path
}

func readRule(c document.Cursor) (r Rule) {
	c.Object(document.Keys{
		"name":       set(&r.Name, document.Cursor.Prose),
		"conditions": set(&r.Conditions, readConditions),
		"on_deny":    set(&r.OnDeny, document.Cursor.Prose),
		"shadow":     set(&r.Shadow, document.Cursor.Bool),
	})
	return r
}

// readConditions returns nil unless it finds a list, since an empty one always holds.
func readConditions(c document.Cursor) (conditions []Condition) {
	if c.Kind == document.List {
		conditions = []Condition{}
	}
	list(&conditions, readCondition)(c)
	return conditions
}

func readCondition(c document.Cursor) (cond Condition) {
	c.Object(document.Keys{
		"path":  set(&cond.Path, readPath),
		"op":    keyword(&cond.Op),
		"value": set(&cond.Value, document.Cursor.Value),
	}, "path", "op", "value")
	return cond
}

func readTest(c document.Cursor) (t Test) {
	c.Object(document.Keys{
		"name": set(&t.Name, document.Cursor.Prose),
		"tool": set(&t.Tool, document.Cursor.Name),
		"args": func(c document.Cursor) { t.Args, _ = json.Marshal(c.Value()) }, // plain data always marshals
		"caller": func(c document.Cursor) {
			c.Object(document.Keys{
				"grant":  set(&t.Caller.Grant, document.Cursor.Name),
				"tenant": set(&t.Caller.Tenant, document.Cursor.Name),
				"scopes": list(&t.Caller.Scopes, document.Cursor.Name),
			})
		},
		"expect": func(c document.Cursor) {
			if word := c.Keyword(); word != "" {
				if err := t.Expect.UnmarshalText([]byte(word)); err != nil {
					c.Errorf("%v", err)
				}
			}
		},
	}, "tool", "expect")
	return t
}

func set[T any](field *T, read func(document.Cursor) T) func(document.Cursor) {
	return func(c document.Cursor) { *field = read(c) }
}

func keyword[T ~string](field *T) func(document.Cursor) {
	return func(c document.Cursor) { *field = T(c.Keyword()) }
}

func list[T any](field *[]T, read func(document.Cursor) T) func(document.Cursor) {
	return func(c document.Cursor) {
		for _, element := range c.Elements() {
			*field = append(*field, read(element))
		}
	}
}
