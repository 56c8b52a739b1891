package toolgate

import (
	"encoding/json"
	"fmt"
	"time"
)

// A Denial is the refusal of a call. Over MCP it is a tool result with isError
// set, the text of Error, and its JSON under "toolgate/denial" in _meta.
type Denial struct {
	Code Code

	// Rule locates what refused, in the policy's JSON form, as the JSON Pointer
	// /tools/exec_code/limits/0. It is empty if no one part refused.
	Rule string

	// Message tells the agent why. It may name a key or a program from the arguments.
	Message string

	// RetryAfter is how long a lone caller must wait to be admitted.
	// It is 0 if no wait is known to help.
	RetryAfter time.Duration

	// Err is the failure behind the denial, if there is one, as when the store
	// is down. It is for the operator, and is not part of Error.
	Err error
}

// Error returns the text for the agent.
func (d *Denial) Error() string {
	text := "Policy violation: " + d.Message
	if d.RetryAfter <= 0 {
		return text
	}
	if last := text[len(text)-1]; last != '.' && last != '!' && last != '?' && last != '\n' && last < 0x80 {
		text += "."
	}
	wait := roundUp(d.RetryAfter, time.Second)
	if wait < 2*time.Minute {
		return fmt.Sprintf("%s Retry in %ds.", text, wait/time.Second)
	}
	return text + " Retry in " + formatDuration(wait) + "."
}

// Unwrap returns Err.
func (d *Denial) Unwrap() error { return d.Err }

// MarshalJSON writes what a client's program may know: code, rule and retry_after_ms.
func (d *Denial) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		Code    Code   `json:"code"`
		Rule    string `json:"rule,omitempty"`
		RetryMS int64  `json:"retry_after_ms,omitempty"`
	}{d.Code, d.Rule, d.RetryAfter.Milliseconds()})
}

// A Code says what kind of denial it is. Later releases may add codes.
type Code string

// The codes.
const (
	CodeNotListed           Code = "not_listed"           // the tool is unlisted or hidden, or the caller's policy does not exist
	CodeDenied              Code = "denied"               // by its action, a require or a deny_if
	CodeInvalidArguments    Code = "invalid_arguments"    // the gate cannot read them with certainty, or they are past a limit
	CodeRateLimited         Code = "rate_limited"         // a limit is spent
	CodeTooManyRunning      Code = "too_many_running"     // a concurrency cap is full
	CodeApprovalDeclined    Code = "approval_declined"    // the answer was not yes, or had been used already
	CodeApprovalTimeout     Code = "approval_timeout"     // no answer came in time
	CodeApprovalUnavailable Code = "approval_unavailable" // nobody could be asked, or the call was cancelled
	CodeUnidentified        Code = "unidentified"         // the caller is not known
	CodeStoreUnavailable    Code = "store_unavailable"    // the call could not be counted
)
