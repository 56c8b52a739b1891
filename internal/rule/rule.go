// Package rule compiles a policy's conditions and judges calls by them.
package rule

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/document"
	"github.com/toolgate/toolgate/internal/printable"
)

// Truth is the result of a condition. The zero value is the one that denies everywhere.
type Truth uint8

// The three results.
const (
	Unknown Truth = iota // it cannot be judged
	False
	True
)

func truth(b bool) Truth {
	if b {
		return True
	}
	return False
}

// A test judges one value. Its detail says what was expected if the value
// cannot be judged, and otherwise may say what settled the matter.
type test func(v args.Value) (t Truth, detail string)

// A Condition is a compiled path, operator and value.
type Condition struct {
	Path args.Path

	claim string // what it says of the value: "at most 30"
	test  test
}

// A Fault is what is wrong with one key of a condition.
type Fault struct {
	Key string // path, op or value
	Err error
}

// Compile compiles a condition. The value is anything that marshals to JSON.
func Compile(path, op string, value any) (*Condition, []Fault) {
	var c Condition
	var faults []Fault
	var err error
	if c.Path, err = args.ParsePath(path); err != nil {
		faults = append(faults, Fault{"path", err})
	}
	o, known := operators[op]
	if !known {
		return nil, append(faults, Fault{"op", unknownOperator(op)})
	}
	raw, err := json.Marshal(value)
	switch {
	case err != nil:
	case string(raw) == "null":
		err = errors.New("the value is missing; to test for null, use op exists with value false")
	default:
		c.claim = fmt.Sprintf(o.claim, printable.Short(unescapeHTML.Replace(string(raw))))
		c.test, err = o.compile(args.Decode(string(raw)))
	}
	if err != nil {
		faults = append(faults, Fault{"value", err})
	}
	if faults != nil {
		return nil, faults
	}
	return &c, nil
}

// Operators returns the names of the operators, sorted.
func Operators() []string { return slices.Sorted(maps.Keys(operators)) }

func unknownOperator(op string) error {
	advice := document.Suggest(op, Operators())
	if meant, ok := synonyms[op]; ok {
		advice = "write " + meant
	}
	return fmt.Errorf("unknown operator %s; %s", printable.Quote(op), advice)
}

// String says what the condition claims: "args.timeout is at most 30".
func (c *Condition) String() string { return c.Path.Text + " " + c.claim }

// Judge judges a call. Where the path names many values, the condition holds
// if every one passes or, without every, if one does.
func (c *Condition) Judge(doc *args.Doc, every bool) (Truth, string) {
	if !c.Path.Many() {
		return c.judge(doc.Get(&c.Path))
	}
	decisive := truth(!every)
	result, detail := truth(every), ""
	doc.Each(&c.Path, func(v args.Value) bool {
		if t, d := c.judge(v); t == decisive || t == Unknown && result != Unknown {
			result, detail = t, d
		}
		return result != decisive
	})
	return result, detail
}

func (c *Condition) judge(v args.Value) (Truth, string) {
	if v.Kind == args.Blocked {
		return Unknown, "expected an object or list on the way to it"
	}
	return c.test(v)
}

// A Result is the outcome of a rule, with the condition that settled it.
type Result struct {
	Truth     Truth
	Condition *Condition // nil for a rule with no conditions
	Detail    string
}

// All judges a rule: it is false if any condition is, and otherwise cannot be
// judged if any condition cannot.
func All(conditions []*Condition, doc *args.Doc, every bool) Result {
	result := Result{Truth: True}
	for _, c := range conditions {
		t, detail := c.Judge(doc, every)
		if t == False {
			return Result{False, c, detail}
		}
		if result.Truth == True && (t == Unknown || result.Detail == "") {
			result = Result{t, c, detail}
		}
	}
	return result
}

// String gives the reason for the result, as a phrase. It holds no argument's
// value, apart from the name of a program, variable or key.
func (r Result) String() string {
	var s string
	switch {
	case r.Condition == nil:
		return "the rule applies to every call"
	case r.Truth == Unknown:
		return r.Condition.Path.Text + " cannot be judged: " + r.Detail
	case r.Truth == False:
		s = "the policy requires that " + r.Condition.String()
	default:
		s = r.Condition.String()
	}
	if r.Detail != "" {
		s += " (" + r.Detail + ")"
	}
	return s
}
