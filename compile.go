package toolgate

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/document"
	"github.com/toolgate/toolgate/internal/printable"
)

// A compiled is a Policy in the form that calls use. It never changes, and
// shares no memory with the Policy that it came from.
type compiled struct {
	fingerprint string
	shadow      bool
	hideDenied  bool
	allows      bool             // the default is allow
	hides       bool             // some tool is hidden
	tools       map[string]*tool // those that are listed, or hidden by their exact name
	unlisted    *tool            // every other
	patterns    []hidePattern
	limits      []*limit // each counter once, in the policy's order
}

// A tool is all that applies to the calls of one tool, all_tools included.
type tool struct {
	name     string // empty for an unlisted tool, whose name the agent may have made up
	pointer  string
	listed   bool
	hiddenBy string // the pointer of what hides it
	action   Action
	reason   string

	rules    []*check     // require, then deny_if, then approval_if
	limits   []*limit     // sorted by id, as the store wants its keys
	enforced []*args.Path // the arguments that those read
	shadowed []*args.Path // the same, for shadow rules and limits
	calendar bool         // some limit has a fixed window
	onlyRate bool         // one plain limit is all that applies

	approvalTimeout, timeout time.Duration
	maxOutput                int
}

// A place is a part of a Policy, named for people and as a JSON Pointer.
type place struct{ path, pointer string }

var allTools = place{}.key("all_tools")

func toolPlace(name string) place { return place{}.key("tools").key(name) }

func (p place) key(k string) place {
	return place{document.Join(p.path, k), document.Pointer(p.pointer, k)}
}

func (p place) index(i int) place {
	return place{document.Index(p.path, i), p.pointer + "/" + strconv.Itoa(i)}
}

type fault struct {
	at      place
	message string
}

// A compiler checks what a Policy means. It goes on past a fault, to find them all.
type compiler struct {
	shadow   bool
	faults   []fault
	counters map[string]*limit // the first use of each
	limits   []*limit
}

func (c *compiler) errorf(at place, format string, a ...any) {
	c.faults = append(c.faults, fault{at, fmt.Sprintf(format, a...)})
}

func compile(p *Policy) (*compiled, error) {
	if p == nil {
		return nil, errNilPolicy
	}
	policy, faults := build(p, true)
	var problems document.Problems
	for _, f := range faults {
		problems = append(problems, &document.Problem{Path: f.at.path, Message: f.message})
	}
	return policy, problems.Err()
}

// build compiles p and, if asked to and all is well, runs its tests.
func build(p *Policy, runTests bool) (*compiled, []fault) {
	c := compiler{shadow: p.Shadow, counters: map[string]*limit{}}
	policy := c.policy(p)
	c.checkTests(p.Tests)
	if c.faults != nil {
		return nil, c.faults
	}
	doc, err := json.Marshal(p)
	if err != nil {
		c.errorf(place{}, "the policy cannot be written as JSON: %v", err)
	}
	policy.fingerprint = shortHash(doc)
	if runTests && len(p.Tests) > 0 {
		enforcing := policy
		if p.Shadow {
			enforcing = (&compiler{counters: map[string]*limit{}}).policy(p)
		}
		c.runTests(enforcing, p.Tests)
	}
	return policy, c.faults
}

func shortHash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}

func (c *compiler) policy(p *Policy) *compiled {
	policy := &compiled{
		shadow:     c.shadow,
		hideDenied: p.HideDenied,
		allows:     oneOf(c, place{}.key("default"), p.Default, ActionDeny, ActionAllow) == ActionAllow,
		hides:      len(p.Hide) > 0,
		tools:      make(map[string]*tool, len(p.Tools)),
	}
	for key, set := range map[string]bool{"action": p.AllTools.Action != "", "reason": p.AllTools.Reason != "", "hide": p.AllTools.Hide} {
		if set {
			c.errorf(allTools.key(key), "all_tools has no %s; use default, hide, or a rule under deny_if or approval_if", key)
		}
	}
	shared := c.tool(allTools, "", &p.AllTools, &tool{})
	policy.unlisted = shared

	for _, name := range slices.Sorted(maps.Keys(p.Tools)) {
		at, spec := toolPlace(name), p.Tools[name]
		if name == "" || strings.Contains(name, "*") {
			c.errorf(at, "%s is not a tool's exact name; list each tool, or use all_tools or hide", printable.Quote(name))
		}
		if name == "all_tools" && spec.Action == "" {
			c.errorf(at, "all_tools belongs beside tools, not under it; if a tool has this name, give it an action")
		}
		t := c.tool(at, name, &spec, shared)
		t.listed = true
		if spec.Hide {
			t.hiddenBy = at.key("hide").pointer
		}
		policy.hides = policy.hides || spec.Hide || p.HideDenied && t.action == ActionDeny
		policy.tools[name] = t
	}
	c.hide(policy, p.Hide)
	for _, t := range policy.tools {
		t.onlyRate = t.hasOnlyRate()
	}
	policy.limits = c.limits
	return policy
}

func (c *compiler) tool(at place, name string, spec *Tool, shared *tool) *tool {
	t := &tool{
		name:            name,
		pointer:         at.pointer,
		action:          oneOf(c, at.key("action"), spec.Action, ActionAllow, ActionDeny, ActionRequireApproval),
		reason:          spec.Reason,
		approvalTimeout: smaller(c.timeout(at.key("approval_timeout"), spec.ApprovalTimeout), shared.approvalTimeout),
		timeout:         smaller(c.timeout(at.key("timeout"), spec.Timeout), shared.timeout),
		maxOutput:       smaller(int(min(spec.MaxOutputBytes, 1<<31-1)), shared.maxOutput),
	}
	if spec.MaxOutputBytes < 0 || spec.MaxOutputBytes > args.MaxNumber {
		c.errorf(at.key("max_output_bytes"), "want a number from 1 to 2^53-1")
	}
	if c.shadow {
		t.timeout, t.maxOutput = 0, 0
	}
	t.rules = slices.Concat(
		c.rules(at.key("require"), mustHold, spec.Require),
		c.rules(at.key("deny_if"), denies, spec.DenyIf),
		c.rules(at.key("approval_if"), asks, spec.ApprovalIf),
		shared.rules)
	slices.SortStableFunc(t.rules, func(a, b *check) int { return cmp.Compare(a.effect, b.effect) })
	t.limits = c.toolLimits(at, name, spec, shared.limits)

	for _, r := range t.rules {
		t.noteReads(r.reading)
	}
	for _, l := range t.limits {
		t.noteReads(l.reading)
		t.calendar = t.calendar || l.fixed
	}
	return t
}

func (t *tool) noteReads(r reading) {
	paths := &t.enforced
	if r.shadow {
		paths = &t.shadowed
	}
	for _, p := range r.paths {
		if !slices.ContainsFunc(*paths, func(known *args.Path) bool { return known.Text == p.Text }) {
			*paths = append(*paths, p)
		}
	}
}

// longest bounds windows and timeouts, far from any overflow.
const longest = 3660 * document.Day

func (c *compiler) timeout(at place, d time.Duration) time.Duration {
	if d != 0 && (d < time.Millisecond || d > longest) {
		c.errorf(at, "want from a millisecond to ten years, found %v", d)
	}
	return d
}

// smaller returns the smaller of two settings, of which 0 is not set.
func smaller[T ~int | ~int64](a, b T) T { return min(cmp.Or(a, b), cmp.Or(b, a)) }

// oneOf checks a keyword. An empty one is the first of the choices.
func oneOf[T ~string](c *compiler, at place, word T, choices ...T) T {
	if word != "" && !slices.Contains(choices, word) {
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		c.errorf(at, "unknown value %s; %s", printable.Quote(string(word)), document.Suggest(string(word), names))
	}
	return cmp.Or(word, choices[0])
}

func (c *compiler) checkTests(tests []Test) {
	for i, test := range tests {
		at := place{}.key("tests").index(i)
		if test.Tool == "" {
			c.errorf(at.key("tool"), "the test names no tool")
		}
		if len(test.Args) > 0 && !json.Valid(test.Args) {
			c.errorf(at.key("args"), "not valid JSON")
		}
		if test.Caller.Session != "" || test.Caller.Policy != "" {
			c.errorf(at.key("caller"), "rules read only the caller's grant, tenant and scopes")
		}
	}
}

func (c *compiler) runTests(policy *compiled, tests []Test) {
	for i, test := range tests {
		p := newPass(Call{Tool: test.Tool, Args: test.Args, Caller: test.Caller})
		p.Caller.Grant = cmp.Or(p.Caller.Grant, anonymous)
		p.bind(policy)
		p.denial = p.applyRules()
		if got := p.verdict(); got != test.Expect {
			why := ""
			if p.denial != nil {
				why = ": " + printable.Line(p.denial.Message)
			}
			c.errorf(place{}.key("tests").index(i), "the test %s expects %v, and the policy says %v%s",
				printable.Quote(cmp.Or(test.Name, test.Tool)), test.Expect, got, why)
		}
		p.free()
	}
}
