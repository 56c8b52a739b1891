package toolgate

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/args"
	"github.com/toolgate/toolgate/internal/clip"
)

// Wrap guards one handler. A call that has passed this gate's middleware is not
// judged or charged again, unless its arguments were changed in between.
//
// Prefer [Gate.Middleware]. A wrapper cannot take a hidden tool out of
// tools/list, and it sees no input schema, so to its rules an argument that
// has a default is just missing.
func (g *Gate) Wrap(h mcp.ToolHandler) mcp.ToolHandler {
	return func(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return g.serve(ctx, &exchange{req: req}, h)
	}
}

// WrapTyped is like [Gate.Wrap], for a handler with typed input and output.
//
// Where an argument is missing, rules judge what the input holds in its place,
// as that marshals to JSON; so they see a schema's defaults, apart from a
// struct field's zero value. Unless Out is any, the SDK lets a denial from the
// wrapper carry only its text, and no _meta.
func WrapTyped[In, Out any](g *Gate, h mcp.ToolHandlerFor[In, Out]) mcp.ToolHandlerFor[In, Out] {
	untyped := reflect.TypeFor[Out]() == reflect.TypeFor[any]()
	return func(ctx context.Context, req *mcp.CallToolRequest, in In) (*mcp.CallToolResult, Out, error) {
		var out Out
		x := &exchange{req: req, input: func() (args.Defaults, error) { return defaultsIn(in) }, textOnly: !untyped}
		res, err := g.serve(ctx, x, func(ctx context.Context, req *mcp.CallToolRequest) (res *mcp.CallToolResult, err error) {
			res, out, err = h(ctx, req, in)
			return res, err
		})
		if x.maxOutput > 0 && err != nil {
			err = capError(err, x.maxOutput)
		} else if x.maxOutput > 0 {
			out, err = capTyped(out, x.maxOutput)
		}
		return res, out, err
	}
}

func defaultsIn[In any](in In) (args.Defaults, error) {
	var zero In
	_ = json.Unmarshal([]byte("{}"), &zero) // this fills in a pointer; if it fails, zero is still zero
	input, err := json.Marshal(in)
	blank, _ := json.Marshal(zero)
	return args.ValueDefaults(input, blank), err
}

// capTyped cuts typed output before the SDK turns it into structured content.
func capTyped[Out any](out Out, n int) (capped Out, err error) {
	whole, err := json.Marshal(out)
	if err != nil || len(whole) <= n || string(whole) == "null" {
		return out, err
	}
	if fitted, ok := clip.JSON(whole, n); !ok || json.Unmarshal(fitted, &capped) != nil {
		return capped, outputTooLarge(len(whole), n)
	}
	return capped, nil
}

// capError cuts an error that the SDK will turn into a result's text.
func capError(err error, n int) error {
	if _, protocol := err.(*jsonrpc.Error); protocol || len(err.Error()) <= n { //nolint:errorlint // as the SDK tests it
		return err
	}
	return errors.New(clip.Text(err.Error(), n))
}
