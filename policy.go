package toolgate

import (
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/toolgate/toolgate/internal/document"
)

// A Policy says which tools may be called, how, and how often. It is plain
// data: encoding/json writes it as a document that loads to the same policy.
// The zero Policy denies everything.
type Policy struct {
	Description string          `json:"description,omitempty"`
	Default     Action          `json:"default,omitempty"`     // for tools that are not in Tools: ActionDeny (the default) or ActionAllow
	Shadow      bool            `json:"shadow,omitempty"`      // a trial run: every call runs, and refusals are only recorded
	Hide        []string        `json:"hide,omitempty"`        // tool names, in which * matches any run of characters
	HideDenied  bool            `json:"hide_denied,omitempty"` // also hide the tools that can never be called
	AllTools    Tool            `json:"all_tools,omitzero"`    // applies on top of every admitted call; it has no Action, Reason or Hide
	Tools       map[string]Tool `json:"tools,omitempty"`       // by exact name
	Tests       []Test          `json:"tests,omitempty"`       // a policy that fails one is not valid
}

// A Tool is the part of a policy that governs one tool. The zero Tool allows every call.
type Tool struct {
	Description string `json:"description,omitempty"`
	Action      Action `json:"action,omitempty"` // the default is ActionAllow
	Reason      string `json:"reason,omitempty"` // told to the agent on ActionDeny, and to whoever is asked for approval
	Hide        bool   `json:"hide,omitempty"`   // treat the tool as one that does not exist

	Require    []Rule `json:"require,omitempty"`     // all must hold
	DenyIf     []Rule `json:"deny_if,omitempty"`     // none may hold
	ApprovalIf []Rule `json:"approval_if,omitempty"` // any that holds sends the call for approval

	Limits      []Limit       `json:"limits,omitempty"`
	Concurrency []Concurrency `json:"concurrency,omitempty"`

	// Where a tool and Policy.AllTools both set one of these, the smaller applies.
	ApprovalTimeout time.Duration `json:"approval_timeout,omitempty"` // the default is five minutes
	Timeout         time.Duration `json:"timeout,omitempty"`          // a deadline on the handler's context
	MaxOutputBytes  int64         `json:"max_output_bytes,omitempty"` // a longer MCP result loses its middle
}

// An Action is what happens to a call before its arguments are looked at.
type Action string

// The actions.
const (
	ActionAllow           Action = "allow"
	ActionDeny            Action = "deny"
	ActionRequireApproval Action = "require_approval"
)

// A Rule holds when all of its conditions do. One that cannot be judged, as
// when an argument has the wrong type, refuses the call wherever it stands.
type Rule struct {
	Name       string      `json:"name,omitempty"`
	Conditions []Condition `json:"conditions"`        // nil is an error; an empty slice always holds
	OnDeny     string      `json:"on_deny,omitempty"` // told to the agent, or to whoever is asked for approval
	Shadow     bool        `json:"shadow,omitempty"`  // only record what the rule would do
}

// A Condition compares a part of a call with a value.
type Condition struct {
	// Path is args, a part of it such as args.files.#.name, caller.grant,
	// caller.tenant or caller.scopes.
	Path string `json:"path"`

	// Op is eq, neq, in, not_in, lt, lte, gt, gte, regex, contains, exists,
	// max_length, schema, runs_only, runs_any, path_within or host_in.
	Op string `json:"op"`

	// Value is anything that marshals to the JSON that Op takes.
	Value any `json:"value"`
}

// A Limit caps what calls may cost within a window of time.
type Limit struct {
	// Counter names the count. Limits with one name share it.
	// A limit with no name has a count of its own.
	Counter string `json:"counter,omitempty"`

	Max       int64         `json:"max"`                 // 0 admits nothing
	Window    time.Duration `json:"window"`              // from one second to ten years
	Algorithm Algorithm     `json:"algorithm,omitempty"` // the default is AlgorithmSliding
	Scope     Scope         `json:"scope,omitempty"`     // the default is ScopeGrant
	Per       string        `json:"per,omitempty"`       // a path: each value there has its own count
	When      []Condition   `json:"when,omitempty"`      // calls that do not meet these skip the limit

	// A call costs Increment, or 1 if that is not set. IncrementFrom takes the
	// cost from an argument (args.x), from the handler's running time
	// (usage.duration_ms), or from ReportUsage (usage.name).
	Increment     int64  `json:"increment,omitempty"`
	IncrementFrom string `json:"increment_from,omitempty"`

	Refund Refund `json:"refund,omitempty"`  // the default is RefundNever
	OnDeny string `json:"on_deny,omitempty"` // told to the agent
	Shadow bool   `json:"shadow,omitempty"`  // count, and only record what would be refused
}

// Concurrency caps how many calls may run at once. Its fields are as in [Limit].
type Concurrency struct {
	Counter string `json:"counter,omitempty"`
	Max     int64  `json:"max"`
	Scope   Scope  `json:"scope,omitempty"`
	Per     string `json:"per,omitempty"`
	OnDeny  string `json:"on_deny,omitempty"`
	Shadow  bool   `json:"shadow,omitempty"`
}

// A Scope says which callers share a count.
type Scope string

// The scopes. A caller with no session or no tenant is counted by grant.
const (
	ScopeGrant   Scope = "grant"
	ScopeSession Scope = "session"
	ScopeTenant  Scope = "tenant"
	ScopePolicy  Scope = "policy" // all callers with the same Caller.Policy
	ScopeGlobal  Scope = "global"
)

// An Algorithm says how a limit's window moves.
type Algorithm string

// The algorithms.
const (
	AlgorithmSliding Algorithm = "sliding" // Max holds wherever the window is placed
	AlgorithmFixed   Algorithm = "fixed"   // starts afresh on the UTC boundary; weeks start on Monday
)

// A Refund says when a call's cost is given back.
type Refund string

// The kinds of refund.
const (
	RefundNever   Refund = "never"
	RefundOnError Refund = "on_error" // the handler returned an error, or a result with isError
)

// A Test is a call, with the verdict that a policy's hide, default, actions
// and rules must give it. Limits play no part, nor does Policy.Shadow.
type Test struct {
	Name   string          `json:"name,omitempty"`
	Tool   string          `json:"tool"`
	Args   json.RawMessage `json:"args,omitempty"`
	Caller Caller          `json:"caller,omitzero"` // only Grant, Tenant and Scopes
	Expect Verdict         `json:"expect"`
}

// Load reads a policy file in JSON or YAML, and validates it. The error lists
// every problem, one to a line, each with its file, line, column and path.
func Load(path string) (*Policy, error) {
	data, err := document.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("toolgate: reading the policy: %w", err)
	}
	p, _, err := parse(path, data)
	return p, err
}

// Parse is like [Load] for a document in memory.
func Parse(data []byte) (*Policy, error) {
	p, _, err := parse("", data)
	return p, err
}

var errNilPolicy = errors.New("toolgate: the policy is nil")

// Validate reports every problem in a policy that was written in Go, and runs
// its tests. [Load], [Parse], [New] and [Gate.SetPolicy] do so themselves.
func (p *Policy) Validate() error {
	_, err := compile(p)
	return err
}

// UnmarshalJSON is [Parse], so that a policy inside a larger document is read as strictly.
func (p *Policy) UnmarshalJSON(data []byte) error {
	parsed, err := Parse(data)
	if err == nil {
		*p = *parsed
	}
	return err
}

// MarshalJSON writes durations as a policy file does.
func (t Tool) MarshalJSON() ([]byte, error) {
	type plain Tool
	return json.Marshal(struct {
		plain
		ApprovalTimeout string `json:"approval_timeout,omitempty"`
		Timeout         string `json:"timeout,omitempty"`
	}{plain(t), formatDuration(t.ApprovalTimeout), formatDuration(t.Timeout)})
}

// MarshalJSON writes the window as a policy file does.
func (l Limit) MarshalJSON() ([]byte, error) {
	type plain Limit
	return json.Marshal(struct {
		plain
		Window string `json:"window"`
	}{plain(l), formatWindow(l.Window)})
}
