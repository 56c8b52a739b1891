package toolgate_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgate/toolgate"
)

// A gate with a hook never takes the shortcut, so it stands for the full path.
func TestShortcutEqualsTheFullPath(t *testing.T) {
	tooLarge := strings.Repeat(" ", 16<<20+1)
	oversized := callBy(alice, "t", tooLarge)
	for seed := range uint64(400) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 1))
			rarely := func(choices ...string) string { return append(choices, "")[min(r.IntN(3*len(choices)), len(choices))] }
			doc := fmt.Sprintf(`{%s tools: {t: {%s limits: [{%s max: 3, window: minute}]}}}`,
				rarely("shadow: true,", "hide: [t],", "hide: ['*'],", "default: allow,", "all_tools: {rate_limit: 2/minute},", "all_tools: {timeout: 1s},"),
				rarely("action: deny,", "action: require_approval,", "hide: true,", "timeout: 1s,", "concurrency: [{max: 0}],", "deny_if: [conditions: []],"),
				rarely("scope: global,", "scope: tenant,", "scope: session,", "algorithm: fixed,", "shadow: true,", "refund: on_error,", "increment: 2,", "per: args,",
					"increment_from: args.n,", "increment_from: usage.n,", "when: [{path: caller.grant, op: eq, value: bob}],"))
			gates := []*toolgate.Gate{newGate(t, doc, toolgate.Options{}), newGate(t, doc, toolgate.Options{OnDecision: new(journal).hook})}
			callers := []toolgate.Caller{alice, alice, bob, {}, {Grant: "c", Tenant: "x", Session: "s"}, {Grant: "d", Scopes: []string{"run"}}, {Grant: "e", Policy: "none"}}

			for step := range 40 {
				call := callBy(callers[r.IntN(len(callers))], "t"+rarely("2"), fmt.Sprintf(`{"n":%d}`, r.IntN(3)))
				if step == 0 && seed%8 == 0 {
					call = oversized
				}
				failure := []error{nil, errHandler}[r.IntN(2)]
				var seen [2]string
				for i, g := range gates {
					err := g.Do(t.Context(), call, func(ctx context.Context) error {
						caller, ok := toolgate.CallerFrom(ctx)
						_, limited := ctx.Deadline()
						seen[i] = fmt.Sprint(caller, ok, limited, toolgate.ReportUsage(ctx, "n", 2))
						return failure
					})
					seen[i] += fmt.Sprint(err)
				}
				if seen[0] != seen[1] {
					t.Fatalf("%s: call %d: got %s, and on the full path %s", doc, step, seen[0], seen[1])
				}
				time.Sleep(time.Duration(r.IntN(8000)) * time.Millisecond)
			}
		})
	}
}

// With no OpenTelemetry provider set, telemetry adds no allocation to the context that CallerFrom reads.
func TestACallAllocatesOnlyItsContext(t *testing.T) {
	g := newGate(t, `{tools: {short: {rate_limit: 9999/hour}, full: {rate_limit: 9999/hour, limits: [{max: 9999, window: day}]}}}`, toolgate.Options{})
	for _, tool := range []string{"short", "full"} {
		call, ctx := callBy(alice, tool, ""), t.Context()
		// The least of many, since the race detector makes pools drop things.
		least := 99.0
		for range 50 {
			least = min(least, testing.AllocsPerRun(1, func() { must(t, g.Do(ctx, call, succeed)) }))
		}
		equal(t, least, 1)
	}
}
