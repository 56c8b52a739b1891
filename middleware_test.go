package toolgate_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func TestDenialOnTheWire(t *testing.T) {
	eachInstallation(t, func(t *testing.T, in installation) {
		synctest.Test(t, func(t *testing.T) {
			var j journal
			var runs atomic.Int64
			g := newGate(t, `{tools: {a~b: {rate_limit: 2/minute}}}`, toolgate.Options{OnDecision: j.hook})
			w := in.dial(t, in.server(g, counting(&runs), "a~b", "other"))

			r := w.expect("a~b", `{}`, "ok ok rate_limited")
			equal(t, r.Get("content").Raw, `[{"type":"text","text":"Policy violation: a~b is limited to 2 calls per minute. Retry in 61s."}]`)
			equal(t, r.Get("_meta.toolgate/denial").Raw, `{"code":"rate_limited","rule":"/tools/a~0b/limits/0","retry_after_ms":61000}`)
			equal(t, r.Get("[isError,structuredContent]").Raw, `[true]`)
			equal(t, r.Get("resultType").Str, map[bool]string{true: "complete"}[in.modern])

			w.expect("other", `{}`, "not_listed")
			equal(t, []int{int(runs.Load()), len(j.all)}, []int{2, 4})
		})
	})
}

func TestWrapTyped(t *testing.T) {
	type output struct {
		N int `json:"n"`
	}
	g := newGate(t, `{hide_denied: true, tools: {t: {rate_limit: 1/hour}}}`, toolgate.Options{})
	s := mcp.NewServer(testProgram, nil)
	h := toolgate.WrapTyped(g, func(context.Context, *mcp.CallToolRequest, struct{}) (*mcp.CallToolResult, output, error) {
		return nil, output{7}, nil
	})
	mcp.AddTool(s, &mcp.Tool{Name: "t"}, h)
	mcp.AddTool(s, &mcp.Tool{Name: "u"}, h)
	w := byMiddleware.dial(t, s)

	equal(t, w.expect("t", `{}`, "ok").Get("structuredContent").Raw, `{"n":7}`)
	r := w.expect("t", `{}`, "error")
	contains(t, r.text(), "Policy violation: t is limited")
	equal(t, r.Get("structuredContent").Exists(), false)
	equal(t, w.call("u", `{}`).code(), `unknown tool "u"`)
}

func TestWhatWouldCrashTheSDK(t *testing.T) {
	g := newGate(t, `default: allow`, toolgate.Options{})
	s := byMiddleware.server(g, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return nil, nil }, "nothing")
	mcp.AddTool(s, &mcp.Tool{Name: "typed", InputSchema: json.RawMessage(`{"type":"object","properties":{"a":{"default":1}}}`)},
		func(context.Context, *mcp.CallToolRequest, map[string]int) (*mcp.CallToolResult, any, error) {
			return nil, nil, nil
		})
	w := byMiddleware.dial(t, s)
	equal(t, w.expect("nothing", `{}`, "ok").Get("content").Raw, `[]`)
	w.expect("typed", `null`, "ok")

	if _, err := g.Wrap(echoArgs)(t.Context(), &mcp.CallToolRequest{}); err == nil {
		t.Error("a request with no params was accepted")
	}
}

func TestAHandlerThatCallsTheGateMakesANewCall(t *testing.T) {
	g := newGate(t, `{tools: {outer: {}, inner: {rate_limit: 1/hour}}}`, toolgate.Options{})
	inner := g.Wrap(echoArgs)
	s := byMiddleware.server(g, func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		must(t, g.Do(ctx, callBy(bob, "outer", ""), func(ctx context.Context) error {
			caller, _ := toolgate.CallerFrom(ctx)
			equal(t, caller, bob)
			return nil
		}))
		return inner(ctx, &mcp.CallToolRequest{Session: req.Session, Params: &mcp.CallToolParamsRaw{Name: "inner"}})
	}, "outer")
	byMiddleware.dial(t, s).expect("outer", `{}`, "ok rate_limited")
}

func TestAHiddenToolCannotBeToldFromAMissingOne(t *testing.T) {
	for _, doc := range []string{
		`{hide: [x], tools: {x: {}, real: {}}}`,
		`{hide_denied: true, tools: {x: {action: deny}, real: {}}}`,
		`{default: allow, hide: ["*x*"], all_tools: {rate_limit: 1/hour, deny_if: [{conditions: [{path: args.a, op: exists, value: true}]}]}}`,
	} {
		answers := func(policy string, tools ...string) (all []string) {
			w := byMiddleware.dial(t, byMiddleware.server(newGate(t, policy, toolgate.Options{}), echoArgs, tools...))
			for _, call := range [][2]string{{"y", `{}`}, {"y", `{"a":1}`}, {"real", `{}`}, {"y", `{}`}} {
				all = append(all, w.call(call[0], call[1]).Raw)
			}
			return append(all, w.tools())
		}
		hidesY := []byte(doc)
		for i, c := range hidesY {
			if c == 'x' && hidesY[i+1] != 'i' {
				hidesY[i] = 'y'
			}
		}
		equal(t, answers(string(hidesY), "real", "y"), answers(doc, "real"))
	}
}

func TestVisible(t *testing.T) {
	for doc, want := range map[string]string{
		`{tools: {a: {action: deny}}}`:                       `["a","ab_c","abc","b"]`,
		`{hide: ["a*c", b], tools: {abc: {}}}`:               `["a"]`,
		`{hide: ["a*b*b*", "*_*"], tools: {b: {hide: yes}}}`: `["a","abc"]`,
		`{hide_denied: true, tools: {a: {action: deny}}}`:    `[]`,
		`{hide_denied: true, default: allow, hide: [b]}`:     `["a","ab_c","abc"]`,
		`{shadow: true, hide: ["*"]}`:                        `["a","ab_c","abc","b"]`,
	} {
		g := newGate(t, doc, toolgate.Options{})
		r := byMiddleware.dial(t, byMiddleware.server(g, echoArgs, "a", "ab_c", "abc", "b")).send("tools/list", "")
		equal(t, []string{r.Get("tools.#.name").Raw, r.Get("cacheScope").Str}, []string{want, "private"})
		equal(t, g.Visible(alice, "a"), want != `[]`)
	}
}

func TestACursorNeverNamesAHiddenTool(t *testing.T) {
	g := newGate(t, `{default: allow, hide: ["*secret"]}`, toolgate.Options{})
	s := mcp.NewServer(testProgram, &mcp.ServerOptions{PageSize: 2})
	s.AddReceivingMiddleware(g.Middleware)
	for _, name := range []string{"a", "b_secret", "c_secret", "d", "e", "f_secret", "g_secret"} {
		s.AddTool(&mcp.Tool{Name: name, InputSchema: anyObject}, echoArgs)
	}
	w := byMiddleware.dial(t, s)
	first := w.send("tools/list", "")
	cursor, err := base64.URLEncoding.DecodeString(first.Get("nextCursor").Str)
	must(t, err)
	lacks(t, string(cursor), "secret")
	second := w.send("tools/list", `"cursor":`+first.Get("nextCursor").Raw)
	equal(t, []string{first.Get("tools.#.name").Raw, second.Get("tools.#.name").Raw, second.Get("nextCursor").Str}, []string{`["a","d"]`, `["e"]`, ""})
}

func TestPromptsPassUntouched(t *testing.T) {
	s := byMiddleware.server(newGate(t, `{}`, toolgate.Options{}), echoArgs)
	s.AddPrompt(&mcp.Prompt{Name: "p"}, func(context.Context, *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return &mcp.GetPromptResult{Description: "here"}, nil
	})
	equal(t, byMiddleware.dial(t, s).send("prompts/get", `"name":"p"`).Get("description").Str, "here")
}
