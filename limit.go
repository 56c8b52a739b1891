package toolgate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/document"
	"github.com/toolgate/toolgate/internal/rule"
)

// A limit is a compiled Limit or Concurrency.
type limit struct {
	reading
	at   place
	tool string // empty under all_tools
	name string

	// id and names are stored, so later releases must make the same ones.
	id    string               // limit:runs: or running:#hash:. No id is a prefix of another.
	names [subjectKinds]string // Key.Counter, for each kind of subject

	max    int64
	window time.Duration // 0 for a concurrency cap
	fixed  bool
	scope  Scope
	per    *args.Path
	when   []*rule.Condition
	refund bool
	onDeny string

	cost     int64      // unless one of these is set:
	costFrom *args.Path // an argument
	meter    string     // the name of a usage, charged afterwards
}

// toolLimits compiles a tool's limits and concurrency caps, and adds the shared ones.
func (c *compiler) toolLimits(at place, tool string, spec *Tool, shared []*limit) []*limit {
	var own []*limit
	for i, l := range spec.Limits {
		own = append(own, c.limit(at.key("limits").index(i), tool, l))
	}
	for i, cc := range spec.Concurrency {
		l := Limit{Counter: cc.Counter, Max: cc.Max, Scope: cc.Scope, Per: cc.Per, OnDeny: cc.OnDeny, Shadow: cc.Shadow}
		own = append(own, c.counted(at.key("concurrency").index(i), tool, "running", l))
	}
	numberAlike(own, spec)
	for _, l := range own {
		for kind, suffix := range subjectSuffixes {
			l.names[kind] = l.id + suffix
			if l.per != nil {
				l.names[kind] += ":per"
			}
		}
		c.register(l)
	}

	all := slices.Concat(shared, own)
	slices.SortStableFunc(all, func(a, b *limit) int { return strings.Compare(a.id, b.id) })
	for i := 1; i < len(all); i++ {
		if first, l := all[i-1], all[i]; first.id == l.id && l.tool == tool {
			c.errorf(l.at.key("counter"), "the counter %q would count each call twice, since it is also at %s", l.name, first.at.path)
		}
	}
	return all
}

var usageName = regexp.MustCompile(`^usage\.[\w.-]+$`)

func (c *compiler) limit(at place, tool string, spec Limit) *limit {
	l := c.counted(at, tool, "limit", spec)
	l.window = spec.Window
	if l.window < time.Second || l.window > longest {
		c.errorf(at.key("window"), "want from one second to ten years, found %v", l.window)
	}
	l.fixed = oneOf(c, at.key("algorithm"), spec.Algorithm, AlgorithmSliding, AlgorithmFixed) == AlgorithmFixed
	l.refund = oneOf(c, at.key("refund"), spec.Refund, RefundNever, RefundOnError) == RefundOnError
	l.when = c.conditions(at.key("when"), spec.When, &l.reading)

	from := at.key("increment_from")
	switch {
	case spec.Increment < 0 || spec.Increment > counter.MaxAmount:
		c.errorf(at.key("increment"), "want a number from 1 to 2^53-1")
	case spec.IncrementFrom == "":
	case spec.Increment != 0:
		c.errorf(from, "a limit has increment or increment_from, not both")
	case usageName.MatchString(spec.IncrementFrom):
		l.meter = strings.TrimPrefix(spec.IncrementFrom, "usage.")
		if l.meter != durationMeter && (strings.EqualFold(l.meter, "duration") || document.Nearest(l.meter, []string{durationMeter}) != "") {
			c.errorf(from, "for running time write usage.duration_ms, and for a usage of your own a name less like it than %q", l.meter)
		}
	case strings.HasPrefix(spec.IncrementFrom, "args."):
		l.costFrom = c.singlePath(from, spec.IncrementFrom, &l.reading)
	default:
		c.errorf(from, "want an argument such as args.amount, usage.duration_ms, or usage.<name>")
	}
	return l
}

// counted compiles what limits and concurrency caps have in common.
func (c *compiler) counted(at place, tool, kind string, spec Limit) *limit {
	l := &limit{
		reading: reading{shadow: spec.Shadow || c.shadow},
		at:      at,
		tool:    tool,
		name:    spec.Counter,
		id:      kind + ":" + url.QueryEscape(spec.Counter) + ":",
		max:     spec.Max,
		scope:   oneOf(c, at.key("scope"), spec.Scope, ScopeGrant, ScopeSession, ScopeTenant, ScopePolicy, ScopeGlobal),
		cost:    cmp.Or(spec.Increment, 1),
		onDeny:  spec.OnDeny,
	}
	if l.max < 0 || l.max > counter.MaxAmount {
		c.errorf(at.key("max"), "want a number from 0 to 2^53-1, found %d", l.max)
	}
	if spec.Per != "" {
		l.per = c.singlePath(at.key("per"), spec.Per, &l.reading)
	}
	if l.name == "" {
		l.id = kind + ":#" + identity(tool, l, spec) + ":"
	}
	return l
}

// identity hashes what an unnamed limit is known by, so that it keeps its
// count when it moves in the file or its max changes.
func identity(tool string, l *limit, spec Limit) string {
	var when []string
	for _, cond := range spec.When {
		value, _ := json.Marshal(cond.Value) // a fault of its own
		when = append(when, fmt.Sprintf("%q %q %x", cond.Path, cond.Op, args.Digest(string(value), true)))
	}
	slices.Sort(when)
	return shortHash(fmt.Appendf(nil, "%q %d %q %q %q %d %q %q",
		tool, spec.Window, cmp.Or(spec.Algorithm, AlgorithmSliding), l.scope, spec.Per, l.cost, spec.IncrementFrom, when))
}

// numberAlike gives counts of their own to unnamed limits with one identity.
// The strictest keeps the plain id, wherever it stands in the file.
func numberAlike(own []*limit, spec *Tool) {
	// Alike limits that refund or are in shadow hold other counts than the rest, so they keep
	// their own places. Only a limit's own shadow key matters, not that of the whole policy.
	rank := map[*limit]int{}
	for i, l := range own {
		if l.refund {
			rank[l] = 1
		}
		if n := len(spec.Limits); i < n && spec.Limits[i].Shadow || i >= n && spec.Concurrency[i-n].Shadow {
			rank[l] += 2
		}
	}
	seen := map[string]int{}
	for _, l := range slices.SortedStableFunc(slices.Values(own), func(a, b *limit) int {
		return cmp.Or(rank[a]-rank[b], cmp.Compare(a.max, b.max))
	}) {
		if seen[l.id]++; l.name == "" && seen[l.id] > 1 {
			l.id = strings.TrimSuffix(l.id, ":") + "#" + strconv.Itoa(seen[l.id]) + ":"
		}
	}
}

// register checks a limit against the earlier uses of its counter.
func (c *compiler) register(l *limit) {
	first := c.counters[l.id]
	if first == nil {
		c.counters[l.id], c.limits = l, append(c.limits, l)
		return
	}
	for _, same := range []struct {
		key   string
		agree bool
	}{
		{"window", l.window == first.window},
		{"algorithm", l.fixed == first.fixed},
		{"scope", l.scope == first.scope},
		{"max", l.max == first.max},
		{"per", (l.per == nil) == (first.per == nil)},
	} {
		if !same.agree {
			c.errorf(l.at.key(same.key), "the counter %q is also at %s, and its uses must agree on %s", l.name, first.at.path, same.key)
		}
	}
}

func (c *compiler) singlePath(at place, text string, r *reading) *args.Path {
	path, err := args.ParsePath(text)
	if err != nil {
		c.errorf(at, "%v", err)
	} else if path.Many() {
		c.errorf(at, "want a path to one value, with no #")
	}
	r.add(&path)
	return &path
}

// sentence says what the limit allows.
func (l *limit) sentence() string {
	if l.onDeny != "" {
		return l.onDeny
	}
	what := strconv.FormatInt(l.max, 10)
	switch {
	case l.meter == durationMeter:
		what += " ms of running time"
	case l.meter != "":
		what += " " + l.meter
	case l.costFrom != nil:
		what = "a total " + l.costFrom.Text + " of " + what
	case l.max/l.cost == 1:
		what = "1 call"
	default:
		what = strconv.FormatInt(l.max/l.cost, 10) + " calls"
	}
	if l.window == 0 {
		what += " at a time"
	} else {
		what += " per " + formatWindow(l.window)
	}
	if l.per != nil && len(l.per.Steps) == 0 {
		what += " with the same arguments"
	} else if l.per != nil {
		what += " for each " + l.per.Text
	}
	if l.when != nil {
		conditions := make([]string, len(l.when))
		for i, cond := range l.when {
			conditions[i] = cond.String()
		}
		what += " when " + strings.Join(conditions, " and ")
	}
	return cmp.Or(l.tool, "The use of tools") + " is limited to " + what + "."
}

var windowNames = map[time.Duration]string{
	time.Second: "second", time.Minute: "minute", time.Hour: "hour", document.Day: "day", document.Week: "week",
}

func formatWindow(d time.Duration) string {
	if name, ok := windowNames[d]; ok {
		return name
	}
	if d > 0 && d%document.Day == 0 {
		return strconv.FormatInt(int64(d/document.Day), 10) + "d"
	}
	return formatDuration(d)
}

// formatDuration is Duration.String with no trailing zero units, and empty for 0.
func formatDuration(d time.Duration) string {
	switch text := d.String(); {
	case d == 0:
		return ""
	case d%time.Hour == 0:
		return strings.TrimSuffix(text, "0m0s")
	case d%time.Minute == 0:
		return strings.TrimSuffix(text, "0s")
	default:
		return text
	}
}
