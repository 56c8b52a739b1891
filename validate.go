package toolgate

import (
	"cmp"
	"fmt"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/printable"
	"github.com/toolgate/toolgate/internal/rule"
)

// An effect is what a rule does. Rules are judged in this order.
type effect uint8

const (
	mustHold effect = iota // require
	denies                 // deny_if
	asks                   // approval_if
)

// A check is a compiled Rule.
type check struct {
	reading
	effect                effect
	conditions            []*rule.Condition
	pointer, name, onDeny string
}

// A reading is what a rule or limit takes from the arguments.
type reading struct {
	paths  []*args.Path
	shadow bool
}

func (r *reading) add(p *args.Path) {
	if !p.OfCaller {
		r.paths = append(r.paths, p)
	}
}

func (c *compiler) rules(list place, e effect, rules []Rule) (checks []*check) {
	for i, r := range rules {
		at := list.index(i)
		if r.Conditions == nil {
			c.errorf(at.key("conditions"), "a rule needs a list of conditions; for one that always holds, write conditions: []")
		}
		ch := &check{reading: reading{shadow: r.Shadow || c.shadow}, effect: e, pointer: at.pointer, name: r.Name, onDeny: r.OnDeny}
		ch.conditions = c.conditions(at.key("conditions"), r.Conditions, &ch.reading)
		checks = append(checks, ch)
	}
	return checks
}

func (c *compiler) conditions(list place, conditions []Condition, r *reading) (all []*rule.Condition) {
	for i, spec := range conditions {
		cond, faults := rule.Compile(spec.Path, spec.Op, spec.Value)
		for _, f := range faults {
			c.errorf(list.index(i).key(f.Key), "%v", f.Err)
		}
		if faults == nil {
			all = append(all, cond)
			r.add(&cond.Path)
		}
	}
	return all
}

// A view is the arguments as one set of rules sees them. Shadow rules have
// their own, so that what only they read can neither refuse a call nor change it.
type view struct {
	args.Doc
	err error
}

// viewFor returns the call as a rule or limit is to see it, or a denial if it cannot.
func (p *pass) viewFor(r *reading, pointer string) (*args.Doc, *Denial) {
	v := &p.enforced
	if r.shadow {
		v = &p.shadowed
	}
	if v.err != nil && len(r.paths) > 0 {
		return nil, p.invalid(pointer, v.err.Error())
	}
	p.viewed = true
	v.Grant, v.Tenant, v.Scopes = p.Caller.Grant, p.Caller.Tenant, p.Caller.Scopes
	return &v.Doc, nil
}

// readArguments prepares the views that the tool's rules and limits need.
func (p *pass) readArguments() *Denial {
	var d *Denial
	if len(p.tool.enforced) > 0 {
		d = p.readForHandler(p.tool.enforced)
	} else if err := args.CheckLimits(p.Args); err != nil {
		d = p.refuse(p.policy.shadow, p.invalid("", err.Error()))
	}
	if d != nil {
		return d
	}
	if len(p.tool.shadowed) > 0 {
		_, p.shadowed.err = p.read(&p.shadowed.Doc, p.tool.shadowed)
	}
	return nil
}

// readForHandler reads the arguments, and keeps the defaults that it adds for the handler.
func (p *pass) readForHandler(paths []*args.Path) *Denial {
	filled, err := p.read(&p.enforced.Doc, paths)
	if err != nil {
		return p.invalid("", err.Error())
	}
	p.Args = filled
	return nil
}

// read fills doc with the arguments and those of the tool's defaults that bear on the paths.
func (p *pass) read(doc *args.Doc, paths []*args.Path) (filled []byte, err error) {
	p.viewed = true
	if err := doc.Read(p.Args); err != nil {
		return nil, err
	}
	open, err := doc.Inspect(paths)
	if !open || err != nil {
		return p.Args, err
	}
	defaults, err := p.defaults()
	if err != nil {
		return nil, err
	}
	text := defaults.Fill(doc.Raw(), paths)
	if text == doc.Raw() {
		return p.Args, nil
	}
	filled = []byte(text)
	if err := doc.Read(filled); err != nil {
		return nil, err
	}
	_, err = doc.Inspect(paths)
	return filled, err
}

func (p *pass) defaults() (args.Defaults, error) {
	if p.via != nil {
		return p.via.defaults()
	}
	return args.SchemaDefaults(p.InputSchema)
}

// applyRules judges all of a call but its limits. It notes in p whether the call needs approval.
func (p *pass) applyRules() *Denial {
	if d := p.checkListing(); d != nil {
		return d
	}
	if d := p.readArguments(); d != nil {
		return d
	}
	for _, r := range p.tool.rules {
		if d := p.refuse(r.shadow, p.apply(r)); d != nil {
			return d
		}
	}
	if p.tool.action == ActionRequireApproval {
		p.needApproval(p.policy.shadow, p.tool.pointer+"/action", p.tool.reason)
	}
	if p.approvalRule != "" {
		return p.readForHandler(everything) // what is approved must have only one reading
	}
	return nil
}

var everything = []*args.Path{{Text: "args"}}

func (p *pass) apply(r *check) *Denial {
	doc, d := p.viewFor(&r.reading, r.pointer)
	if d != nil {
		return d
	}
	result := rule.All(r.conditions, doc, r.effect == mustHold)
	switch {
	case result.Truth == rule.Unknown:
		return p.invalid(r.pointer, result.String())
	case (result.Truth == rule.True) == (r.effect == mustHold):
		return nil
	case r.effect == asks:
		p.needApproval(r.shadow, r.pointer, cmp.Or(r.onDeny, p.tool.reason, r.name, result.String()))
		return nil
	}
	return &Denial{Code: CodeDenied, Rule: r.pointer, Message: r.explain(p.toolName(), result)}
}

func (r *check) explain(tool string, result rule.Result) string {
	switch {
	case r.onDeny != "" && result.Detail != "" && result.Detail != rule.Missing: // it names a program
		return fmt.Sprintf("%s (%s: %s)", r.onDeny, result.Condition.Path.Text, result.Detail)
	case r.onDeny != "":
		return r.onDeny
	case r.name != "":
		return fmt.Sprintf("%s was refused by the rule %q: %v.", tool, r.name, result)
	}
	return fmt.Sprintf("%s was refused: %v.", tool, result)
}

func (p *pass) invalid(pointer, why string) *Denial {
	return &Denial{Code: CodeInvalidArguments, Rule: pointer, Message: p.toolName() + " was refused: " + why + "."}
}

// toolName is the tool's name for a message.
func (p *pass) toolName() string {
	if p.tool.name != "" {
		return p.tool.name
	}
	return printable.Line(printable.Short(p.Tool))
}
