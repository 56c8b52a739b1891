package toolgate

import (
	"cmp"
	"strings"

	"github.com/toolgate/toolgate/internal/printable"
)

// Visible reports whether a caller should see a tool in tools/list.
// A tool that the policy denies is still visible, unless it is also hidden.
func (g *Gate) Visible(caller Caller, tool string) bool {
	return g.policies.Load().choose(&caller).visible(&caller, tool)
}

func (c *compiled) visible(caller *Caller, name string) bool {
	switch {
	case c == nil:
		return false
	case c.shadow:
		return true
	}
	t := c.lookup(name)
	return caller.Grant != "" && c.hiddenBy(t, name) == "" && (t.listed || c.allows || !c.hideDenied)
}

func (c *compiled) lookup(name string) *tool {
	if t := c.tools[name]; t != nil {
		return t
	}
	return c.unlisted
}

// hiddenBy returns the pointer of the part of the policy that hides a tool, if one does.
func (c *compiled) hiddenBy(t *tool, name string) string {
	if t != c.unlisted {
		return t.hiddenBy
	}
	return c.matchPattern(name)
}

// checkListing refuses a tool that is hidden, unlisted or denied outright.
func (p *pass) checkListing() *Denial {
	policy, t := p.policy, p.tool
	if hiddenBy := policy.hiddenBy(t, p.Tool); hiddenBy != "" || !t.listed && !policy.allows {
		return p.refuse(policy.shadow, p.notListed(cmp.Or(hiddenBy, "/default")))
	}
	if t.action != ActionDeny {
		return nil
	}
	return p.refuse(policy.shadow, &Denial{
		Code:    CodeDenied,
		Rule:    t.pointer + "/action",
		Message: cmp.Or(t.reason, t.name+" is not allowed."),
	})
}

// notListed is the one answer for hidden and unlisted tools, so that the agent cannot tell them apart.
func (p *pass) notListed(cause string) *Denial {
	p.cause = cause
	return &Denial{Code: CodeNotListed, Rule: "/default", Message: "The tool " + printable.Quote(p.Tool) + " is not among those that the policy allows."}
}

// A hidePattern is an entry of hide that has a * in it.
type hidePattern struct {
	parts   []string // what is around the stars
	pointer string
}

func (c *compiler) hide(policy *compiled, entries []string) {
	for i, entry := range entries {
		at := place{}.key("hide").index(i)
		switch {
		case entry == "" || strings.Contains(entry, ","):
			c.errorf(at, "want one tool's name in each entry, found %s", printable.Quote(entry))
		case strings.Contains(entry, "*"):
			policy.patterns = append(policy.patterns, hidePattern{strings.Split(entry, "*"), at.pointer})
		default:
			if policy.tools[entry] == nil {
				unlisted := *policy.unlisted
				unlisted.name = entry
				policy.tools[entry] = &unlisted
			}
			policy.tools[entry].hiddenBy = at.pointer
		}
	}
	for name, t := range policy.tools {
		t.hiddenBy = cmp.Or(t.hiddenBy, policy.matchPattern(name))
		if t.hiddenBy == "" && policy.hideDenied && t.action == ActionDeny {
			t.hiddenBy = "/hide_denied"
		}
	}
}

func (c *compiled) matchPattern(name string) string {
	for _, pattern := range c.patterns {
		if pattern.matches(name) {
			return pattern.pointer
		}
	}
	return ""
}

func (h hidePattern) matches(name string) bool {
	last := len(h.parts) - 1
	rest, ok := strings.CutPrefix(name, h.parts[0])
	for i := 1; ok && i < last; i++ {
		_, rest, ok = strings.Cut(rest, h.parts[i])
	}
	return ok && strings.HasSuffix(rest, h.parts[last])
}
