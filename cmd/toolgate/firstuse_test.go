package main

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// TestFirstUse guards a real Node server as the manual tells a new user to.
func TestFirstUse(t *testing.T) {
	script, err := filepath.Abs("../../internal/interop/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js")
	must(t, err)
	if _, err := os.Stat(script); err != nil {
		t.Skip("needs Node.js, and `npm ci` in internal/interop")
	}
	gateway := filepath.Join(t.TempDir(), "gateway.exe")
	if output, err := exec.Command("go", "build", "-o", gateway, "../../examples/gateway").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	folder, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(folder)
	note := filepath.Join(folder, "note.txt")
	must(t, os.WriteFile(note, []byte("kept"), 0o600))
	server := []string{"--", "node", script, folder}

	var scanned []struct{ Name, Category string }
	must(t, json.Unmarshal([]byte(succeed(t, append([]string{"scan", "--json"}, server...)...)), &scanned))
	succeed(t, append([]string{"init"}, server...)...)
	succeed(t, append([]string{"check", "--strict", "policy.yaml"}, server...)...)

	transport := &mcp.CommandTransport{Command: exec.Command(gateway, append([]string{"policy.yaml"}, server...)...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), transport, nil)
	must(t, err)
	defer session.Close()

	refused := 0
	for _, tool := range scanned {
		if tool.Category != "destructive" {
			continue
		}
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: tool.Name, Arguments: map[string]string{"path": note, "content": "lost"}})
		if must(t, err); result.IsError && strings.HasPrefix(text(result), "Policy violation") {
			refused++
		} else {
			t.Errorf("%s was not refused: %s", tool.Name, text(result))
		}
	}
	if refused == 0 {
		t.Errorf("no tool was refused among %v", scanned)
	}
	result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "read_file", Arguments: map[string]string{"path": note}})
	if must(t, err); result.IsError || text(result) != "kept" {
		t.Errorf("reading the note gave %q", text(result))
	}
	must(t, session.Close())
}

func text(result *mcp.CallToolResult) (all string) {
	for _, content := range result.Content {
		if c, ok := content.(*mcp.TextContent); ok {
			all += c.Text
		}
	}
	return all
}
