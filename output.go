package toolgate

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgate/toolgate/internal/clip"
	"github.com/toolgate/toolgate/internal/printable"
)

// capOutput fits a result's content, and apart from that its structured
// content, into n bytes. It leaves res as it is, since a handler may share it.
func (x *exchange) capOutput(res *mcp.CallToolResult, n int) *mcp.CallToolResult {
	capped := *res
	if res.StructuredContent != nil {
		whole, err := json.Marshal(res.StructuredContent)
		if err == nil && len(whole) > n {
			fitted, ok := clip.JSON(whole, n)
			if !ok || !x.fitsOutputSchema(fitted) {
				failure := x.newResult()
				failure.SetError(outputTooLarge(len(whole), n))
				return failure
			}
			capped.StructuredContent = json.RawMessage(fitted)
			// A text block that repeats the structured content stays valid JSON.
			capped.Content = slices.Clone(res.Content)
			for i, block := range capped.Content {
				if text, _ := textOf(block); text == string(whole) {
					capped.Content[i] = withText(block, string(fitted))
				}
			}
		}
	}
	capped.Content = capContent(capped.Content, n)
	return &capped
}

func outputTooLarge(size, n int) error {
	return fmt.Errorf("the tool ran, but its result of %d bytes cannot be cut to the policy's max_output_bytes of %d; ask for less output", size, n)
}

// fitsOutputSchema reports whether cut strings still satisfy what clients will check.
func (x *exchange) fitsOutputSchema(structured []byte) bool {
	tool, err := x.findTool()
	if err != nil || tool == nil || tool.OutputSchema == nil {
		return true
	}
	var schema jsonschema.Schema
	var value any
	raw, err := json.Marshal(tool.OutputSchema)
	if err != nil || json.Unmarshal(raw, &schema) != nil || json.Unmarshal(structured, &value) != nil {
		return true
	}
	resolved, err := schema.Resolve(nil)
	return err != nil || resolved.Validate(value) == nil
}

// capContent keeps the first and last halves of the blocks, taken as one run
// of bytes. A block that is not text is kept whole or not at all.
func capContent(blocks []mcp.Content, n int) []mcp.Content {
	total := 0
	for _, block := range blocks {
		total += sizeOf(block)
	}
	if total <= n {
		return blocks
	}
	var kept []mcp.Content
	var noted int // the index in kept of the block that carries the note
	var head, tail string
	start, cut := 0, 0
	for _, block := range blocks {
		size := sizeOf(block)
		inHead, inTail := n-n/2-start, start+size-(total-n/2)
		start += size
		if inHead >= size || inTail >= size {
			kept = append(kept, block)
			continue
		}
		text, isText := textOf(block)
		h, t := printable.Head(text, inHead), printable.Tail(text, inTail)
		if cut == 0 {
			if !isText {
				block = &mcp.TextContent{}
			}
			noted, head, tail = len(kept), h, t
			kept = append(kept, block)
		} else if t != "" {
			kept = append(kept, withText(block, t))
		}
		cut += size - len(h) - len(t)
	}
	kept[noted] = withText(kept[noted], head+clip.Note(cut)+tail)
	return kept
}

func textOf(block mcp.Content) (text string, ok bool) {
	switch b := block.(type) {
	case *mcp.TextContent:
		return b.Text, true
	case *mcp.EmbeddedResource:
		if b.Resource != nil && b.Resource.Blob == nil {
			return b.Resource.Text, true
		}
	}
	return "", false
}

// withText returns a copy of a block that has text, with another text.
func withText(block mcp.Content, text string) mcp.Content {
	if b, ok := block.(*mcp.EmbeddedResource); ok {
		embedded, resource := *b, *b.Resource
		resource.Text, embedded.Resource = text, &resource
		return &embedded
	}
	b := *block.(*mcp.TextContent)
	b.Text = text
	return &b
}

func sizeOf(block mcp.Content) int {
	if text, ok := textOf(block); ok {
		return len(text)
	}
	wire, _ := json.Marshal(block) // if it fails here, it fails on the way out too
	return len(wire)
}
