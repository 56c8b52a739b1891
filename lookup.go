package toolgate

import (
	"encoding/json"
	"errors"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/args"
)

// findTool asks the server for the tool that is being called, and returns nil
// if there is none or a wrapper cannot ask. The answer is not kept from one
// call to the next, since tools can be replaced at any time.
func (x *exchange) findTool() (*mcp.Tool, error) {
	if x.next == nil || x.searched {
		return x.tool, x.toolErr
	}
	x.searched = true
	req := &mcp.ListToolsRequest{Session: x.req.Session, Params: &mcp.ListToolsParams{Meta: x.req.Params.Meta}, Extra: x.req.Extra}
	x.toolErr = eachPage(x.ctx, req, x.next, func(page *mcp.ListToolsResult) (more bool) {
		for _, t := range page.Tools {
			if t.Name == x.req.Params.Name {
				x.tool = t
				return false
			}
		}
		return true
	})
	return x.tool, x.toolErr
}

// passesForHidden reports whether the tool does not exist and must be treated
// as a hidden one is: never limited, charged or sent for approval. Otherwise
// all_tools would tell the agent which names are hidden.
func (x *exchange) passesForHidden(p *pass) bool {
	if x.next == nil || p.policy == nil || !p.policy.allows || !p.policy.hides || p.tool.listed {
		return false
	}
	tool, err := x.findTool()
	return tool == nil && err == nil
}

var errNoDefaults = errors.New("the defaults of its missing arguments could not be looked up")

// defaults returns what the handler will get for missing arguments.
func (x *exchange) defaults() (args.Defaults, error) {
	defaults, err := x.findDefaults()
	if err != nil {
		x.gate.warn(&x.gate.listWarnings, "toolgate: a tool's defaults could not be looked up", err)
		return nil, errNoDefaults
	}
	return defaults, nil
}

func (x *exchange) findDefaults() (args.Defaults, error) {
	if x.input != nil {
		return x.input()
	}
	tool, err := x.findTool()
	if tool == nil {
		return nil, err
	}
	if schema, ok := tool.InputSchema.(*jsonschema.Schema); ok && !hasDefault(schema) {
		return nil, nil // the usual case, without the cost of marshalling
	}
	raw, err := json.Marshal(tool.InputSchema)
	if err != nil {
		return nil, err
	}
	return args.SchemaDefaults(raw)
}

func hasDefault(schema *jsonschema.Schema) bool {
	if schema == nil {
		return false
	}
	for _, property := range schema.Properties {
		if hasDefault(property) {
			return true
		}
	}
	return schema.Default != nil
}
