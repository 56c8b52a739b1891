package toolgate_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate"
)

func TestWhatARuleTellsTheAgent(t *testing.T) {
	g := newGate(t, `
all_tools:
  deny_if: [{conditions: [{path: args.env, op: eq, value: prod}, {path: args.n, op: gt, value: 5}]}]
tools:
  t:
    require:
      - {name: languages, conditions: [{path: args.lang, op: in, value: [sh, go]}]}
      - {on_deny: Only ls., conditions: [{path: "args.cmds.#", op: runs_only, value: [ls]}]}
    approval_if: [{conditions: [{path: args.root, op: eq, value: true}]}]
`, toolgate.Options{})
	const fine = `"lang":"sh","cmds":[]`
	for args, want := range map[string][3]string{
		`"lang":"c"`:                     {"denied", "/tools/t/require/0", `t was refused by the rule "languages": the policy requires that args.lang is one of ["sh","go"].`},
		`"lang":"sh","cmds":["ls","rm"]`: {"denied", "/tools/t/require/1", `Only ls. (args.cmds.#: it runs "rm")`},
		fine + `,"env":"prod","n":6`:     {"denied", "/all_tools/deny_if/0", `t was refused: args.n is more than 5.`},
		fine + `,"env":"prod","n":"6"`:   {"invalid_arguments", "/all_tools/deny_if/0", `t was refused: args.n cannot be judged: expected a number, and it is a string.`},
		fine + `,"root":1`:               {"invalid_arguments", "/tools/t/approval_if/0", `t was refused: args.root cannot be judged: expected a boolean, and it is a number.`},
		fine + `,"N":6`:                  {"invalid_arguments", "", `t was refused: the key "N" differs only by case from "n", which the policy reads.`},
	} {
		d := expect(t, g, callBy(alice, "t", "{"+args+"}"), want[0])
		equal(t, [3]string{string(d.Code), d.Rule, d.Message}, want)
	}
	expect(t, g, callBy(alice, "t", `{`+fine+`,"env":"test","n":"many"}`), "ok") // a false condition settles a rule
}

func TestArgumentsAreReadOnlyForRulesThatNeedThem(t *testing.T) {
	var j journal
	g := newGate(t, `
tools:
  plain: {require: [{conditions: [{path: caller.grant, op: eq, value: alice}]}]}
  trial: {deny_if: [{shadow: true, conditions: [{path: args.a, op: eq, value: 1}]}]}
`, toolgate.Options{OnDecision: j.hook})
	expect(t, g, callBy(alice, "plain", `{"a":1,"a":2}`), "ok")
	expect(t, g, callBy(bob, "plain", ``), "denied")
	contains(t, expect(t, g, callBy(alice, "plain", strings.Repeat(" ", 16<<20+1)), "invalid_arguments").Message, "16 MiB")
	contains(t, expect(t, g, callBy(alice, "plain", strings.Repeat("[", 200)+strings.Repeat("]", 200)), "invalid_arguments").Message, "128 levels")

	for args, code := range map[string]toolgate.Code{`{"a":1}`: "denied", `{"A":1}`: "invalid_arguments", `{"a":"1"}`: "invalid_arguments", `[]`: "invalid_arguments"} {
		expect(t, g, callBy(alice, "trial", args), "ok")
		equal(t, j.last().Shadow, []toolgate.ShadowVerdict{{Code: code, Rule: "/tools/trial/deny_if/0"}})
	}
}

func TestSchemaDefaults(t *testing.T) {
	const doc = `{tools: {t: {deny_if: [{conditions: [{path: args.opts.net, op: eq, value: true}]}]}}}`
	schema := func(net bool) json.RawMessage {
		return fmt.Appendf(nil, `{"type":"object","properties":{"x":{"default":1},"opts":{"type":"object","properties":{"net":{"default":%v}}}}}`, net)
	}
	g := newGate(t, doc, toolgate.Options{})

	s := mcp.NewServer(testProgram, &mcp.ServerOptions{PageSize: 1})
	s.AddReceivingMiddleware(g.Middleware)
	s.AddTool(&mcp.Tool{Name: "first", InputSchema: anyObject}, echoArgs)
	s.AddTool(&mcp.Tool{Name: "t", InputSchema: schema(true)}, echoArgs)
	w := byMiddleware.dial(t, s)
	w.expect("t", `null`, "denied")
	w.expect("t", `{"opts":{"net":false}}`, "ok")
	s.AddTool(&mcp.Tool{Name: "t", InputSchema: schema(false)}, echoArgs)
	equal(t, w.expect("t", `{"y":2}`, "ok").text(), `{"opts":{"net":false},"y":2}`)

	type input struct {
		Opts struct {
			Net bool `json:"net"`
		} `json:"opts"`
	}
	s = mcp.NewServer(testProgram, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "t", InputSchema: schema(true)}, toolgate.WrapTyped(g,
		func(context.Context, *mcp.CallToolRequest, input) (*mcp.CallToolResult, any, error) {
			return nil, nil, nil
		}))
	w = byMiddleware.dial(t, s)
	w.expect("t", `{}`, "denied")
	w.expect("t", `{"opts":{"net":false}}`, "ok")

	expect(t, g, toolgate.Call{Tool: "t", Caller: alice, InputSchema: schema(true)}, "denied")
	expect(t, g, toolgate.Call{Tool: "t", Caller: alice, InputSchema: schema(true)[1:]}, "invalid_arguments")
}

func TestWrapTypedInventsNoArgument(t *testing.T) {
	type input struct {
		At time.Time `json:"at"`
	}
	g := newGate(t, `{tools: {t: {require: [{conditions: [{path: args.at, op: exists, value: true}]}]}}}`, toolgate.Options{})
	s := mcp.NewServer(testProgram, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "t", InputSchema: anyObject}, toolgate.WrapTyped(g,
		func(context.Context, *mcp.CallToolRequest, *input) (*mcp.CallToolResult, any, error) {
			return nil, nil, nil
		}))
	w := byMiddleware.dial(t, s)
	w.expect("t", `{}`, "denied")
	w.expect("t", `{"at":"2030-01-01T00:00:00Z"}`, "ok")
}

// A job is what handlers decode in the differential tests.
type job struct {
	Task  *string  `json:"task"`
	Size  *float64 `json:"size"`
	Files []struct {
		Kind *string `json:"kind"`
	} `json:"files"`
}

// conditions returns those that hold exactly if the gate reads the job as it is.
func (j job) conditions() []toolgate.Condition {
	all := []toolgate.Condition{same("args.task", j.Task), same("args.size", j.Size), same(fmt.Sprintf("args.files.%d", len(j.Files)), (*string)(nil))}
	for i, f := range j.Files {
		all = append(all, same(fmt.Sprintf("args.files.%d.kind", i), f.Kind))
	}
	return all
}

func same[T any](path string, value *T) toolgate.Condition {
	if value == nil {
		return toolgate.Condition{Path: path, Op: "exists", Value: false}
	}
	return toolgate.Condition{Path: path, Op: "eq", Value: *value}
}

// A differential checks that whenever the gate admits arguments, it has judged what the handlers decode.
type differential struct {
	gate  *toolgate.Gate
	typed mcp.MethodHandler // the SDK's own path to a typed handler
	got   job
	from  *mcp.ServerSession
}

const jobSchema = `{"type":"object","properties":{"task":{"default":"idle"}}}`

func newDifferential(t testing.TB) *differential {
	d := &differential{gate: newGate(t, `
tools:
  t:
    deny_if:
      - conditions: [{path: args.task, op: eq, value: never}]
      - conditions: [{path: args.size, op: eq, value: 12345}]
      - conditions: [{path: "args.files.#.kind", op: eq, value: never}]
`, toolgate.Options{RecordArgs: true})}
	s := mcp.NewServer(testProgram, nil)
	mcp.AddTool(s, &mcp.Tool{Name: "t", InputSchema: json.RawMessage(jobSchema)},
		func(_ context.Context, req *mcp.CallToolRequest, in job) (*mcp.CallToolResult, any, error) {
			d.got, d.from = in, req.Session
			return nil, nil, nil
		})
	s.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler { d.typed = next; return next })
	byMiddleware.dial(t, s).expect("t", "{}", "ok")
	return d
}

func (d *differential) check(t *testing.T, args string) (compared int) {
	call := toolgate.Call{Tool: "t", Args: json.RawMessage(args), Caller: alice, InputSchema: json.RawMessage(jobSchema)}
	decision := d.gate.Check(t.Context(), call)
	if decision.Verdict != toolgate.VerdictAllow {
		return 0
	}
	readings := map[string]job{}
	if j := (job{}); json.Unmarshal(decision.Args, &j) == nil {
		readings["encoding/json"] = j
	}
	if strings.TrimSpace(args) != "null" { // the middleware never passes that on
		res, err := d.typed(t.Context(), "tools/call", &mcp.CallToolRequest{Session: d.from, Params: &mcp.CallToolParamsRaw{Name: "t", Arguments: call.Args}})
		if err == nil && !res.(*mcp.CallToolResult).IsError {
			readings["the SDK"] = d.got
		}
	}
	for decoder, j := range readings {
		probe, err := toolgate.New(&toolgate.Policy{Tools: map[string]toolgate.Tool{"t": {Require: []toolgate.Rule{{Conditions: j.conditions()}}}}}, nil)
		must(t, err)
		if denial := probe.Check(t.Context(), call).Denial; denial != nil {
			t.Fatalf("%q: the gate and %s differ: %v", args, decoder, denial)
		}
	}
	return len(readings)
}

func FuzzGateJudgesWhatHandlersGet(f *testing.F) {
	for _, seed := range []string{
		``, `{"task":"a","size":1.5e1,"files":[{"kind":"x"},{},null]}`, `{"task":"a","tas\u006b":"b"}`, `{"tasK":"b"}`, `{"tas\u212a":"b"}`,
		`{"task":"\ud800\u0041"}`, "{\"task\":\"\xff\"}", `{"size":9007199254740993}`, `{"size":"5"}`, `{"files":[{"Kind":"x"}]}`, `{"task":null}`,
	} {
		f.Add(seed)
	}
	d := newDifferential(f)
	f.Fuzz(func(t *testing.T, args string) { d.check(t, args) })
}

func TestGateJudgesWhatHandlersGet(t *testing.T) {
	d, r := newDifferential(t), rand.New(rand.NewPCG(5, 6))
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	text := func() string {
		return pick(`"a"`, `"\u0061\n"`, `"\ud83d\ude00"`, `"\ud800\u0041"`, `"é"`, "\"\xff\"", `null`, `7`)
	}
	compared := 0
	for range 2000 {
		var members []string
		for range r.IntN(4) {
			members = append(members, pick(
				pick(`"task"`, `"task"`, `"t\u0061sk"`, `"Task"`, `"tas\u212a"`, `"other"`)+":"+text(),
				pick(`"size"`, `"size"`, `"\u017fize"`)+":"+pick(`1`, `-0`, `1e2`, `0.1`, `1e-400`, `9007199254740991`, `9007199254740993`, `"1"`),
				`"files":[{`+pick(`"kind"`, `"kind"`, `"KIND"`)+":"+text()+pick(`}`, `},{}`, `,"kind":"b"}`)+`]`))
		}
		compared += d.check(t, "{"+strings.Join(members, pick(",", " ,\n"))+"}")
	}
	if compared < 1000 {
		t.Errorf("only %d readings were compared", compared)
	}
}
