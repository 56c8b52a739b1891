package toolgate

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/toolgate/toolgate/counter"
	"github.com/toolgate/toolgate/internal/args"
)

// A ticket is the state that a client carries from one request of a call to
// the next. It is signed together with the grant, the tool and the arguments,
// and its nonce is spent in the store along with the call's limits.
type ticket struct {
	Nonce    string `json:"n"`
	Deadline int64  `json:"d"`           // in Unix milliseconds
	Rule     string `json:"r,omitempty"` // what asked for approval
	Shown    string `json:"q,omitempty"` // a hash of the arguments as the approver saw them, with their defaults

	// Resume is set if it was the handler that asked, and not the gate.
	Resume    bool     `json:"h,omitempty"`
	Asked     []string `json:"k,omitempty"` // the keys of its input requests
	Round     int      `json:"i,omitempty"` // how many times it has asked
	State     string   `json:"s,omitempty"` // the handler's own
	ChargedAt int64    `json:"t,omitempty"` // when the call was charged, for a refund
	Policy    string   `json:"p,omitempty"` // and under which fingerprint

	// Approved is signed into a ticket that resumes a call.
	// In one that asks for approval, it is set from the client's answer.
	Approved bool `json:"a,omitempty"`
}

const (
	ticketPrefix = "toolgate1."

	// resumeTime is how long a client has to answer a handler. A later answer starts a new call.
	resumeTime = 15 * time.Minute

	// freeRounds is how often a handler may ask on one charge. The SDK's client gives up there too.
	freeRounds = 10

	// clockSlack keeps a nonce spent on replicas whose clocks run behind.
	clockSlack = 5 * time.Minute
)

func newTicket(life time.Duration) *ticket {
	return &ticket{Nonce: rand.Text(), Deadline: time.Now().Add(life).UnixMilli()}
}

func (t *ticket) expired() bool { return time.Now().UnixMilli() >= t.Deadline }

// spend is a charge that fits only once. Its key sorts after those of all limits.
func (t *ticket) spend() counter.Charge {
	ttl := max(time.Until(time.UnixMilli(t.Deadline)), 0) + clockSlack
	return counter.Charge{Key: counter.Key{Counter: "ticket", Subject: t.Nonce}, Amount: 1, Max: 1, TTL: ttl}
}

func (t *ticket) spent() *Denial {
	if t.Resume {
		return &Denial{Code: CodeInvalidArguments, Message: "This request state has been used already. Start the call again."}
	}
	return &Denial{Code: CodeApprovalDeclined, Rule: t.Rule, Message: "This approval has been answered already. Start the call again."}
}

// seal returns the ticket as request state for a call, given as the client sent it.
func (g *Gate) seal(t *ticket, call Call) string {
	payload, _ := json.Marshal(t) // its fields always marshal
	body := ticketPrefix + base64.RawURLEncoding.EncodeToString(payload)
	return body + "." + g.sign(body, call)
}

// unseal returns the ticket in request state, or nil unless it was sealed for this call.
func (g *Gate) unseal(state string, call Call) *ticket {
	encoded, signature, _ := strings.Cut(strings.TrimPrefix(state, ticketPrefix), ".")
	if !hmac.Equal([]byte(signature), []byte(g.sign(ticketPrefix+encoded, call))) {
		return nil
	}
	var t ticket
	if payload, err := base64.RawURLEncoding.DecodeString(encoded); err != nil || json.Unmarshal(payload, &t) != nil {
		return nil
	}
	return &t
}

func (g *Gate) sign(body string, call Call) string {
	mac := hmac.New(sha256.New, g.opts.SigningKey)
	fmt.Fprintf(mac, "%q %q %q %q ", body, call.Caller.Tenant, call.Caller.Grant, call.Tool)
	// A client may respell the arguments, as long as they have only one reading.
	if doc := new(args.Doc); doc.Read(call.Args) == nil {
		fmt.Fprintf(mac, "value %x", args.Digest(doc.Raw(), true))
	} else {
		fmt.Fprintf(mac, "bytes %s", call.Args)
	}
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}
