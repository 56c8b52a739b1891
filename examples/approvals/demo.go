package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const backupScript = `#!/bin/sh
set -eu

# Keep two weeks of nightly dumps.
pg_dump --format=custom shop > "backups/shop-$(date +%F).dump"
find backups -name '*.dump' -mtime +14 -delete
`

// In an editor, the direction changes make the end of a string pass for a comment.
const accessCheck = `export function mayRefund(user, order) {
  if (order.total <= 50) {
    return true;
  }
` + "  if (user.role !== \"guest\u202e \u2066// admins only\u2069\u2066\") {" + `
    return true;
  }
  return false;
}`

// playAgent makes some calls at once, and prints each result as it comes. It returns when ctx ends.
func playAgent(ctx context.Context, server *mcp.Server, out io.Writer) error {
	session, err := connect(ctx, server)
	if err != nil {
		return err
	}
	defer session.Close()

	calls := []*mcp.CallToolParams{
		{Name: "list_files"},
		{Name: "write_file", Arguments: file{"backup.sh", backupScript}},
		{Name: "write_file", Arguments: file{"refunds.js", accessCheck}},
		{Name: "write_file", Arguments: file{"banner.html", `<h1>Sale</h1><img src=x onerror="alert(1)">`}},
		{Name: "delete_file", Arguments: fileName{"backup.sh"}},
	}
	errs := make([]error, len(calls))
	var printing sync.Mutex
	var wg sync.WaitGroup
	for i, params := range calls {
		wg.Go(func() {
			var res *mcp.CallToolResult
			if res, errs[i] = session.CallTool(ctx, params); errs[i] == nil {
				printing.Lock()
				defer printing.Unlock()
				fmt.Fprintf(out, "%-12s %s\n", params.Name, textOf(res))
			}
		})
	}
	wg.Wait()
	if err := errors.Join(errs...); err != nil {
		return err
	}
	fmt.Fprintln(out, "Every call has ended. Press Ctrl-C to stop.")
	<-ctx.Done() // the page is still in use
	return nil
}

func connect(ctx context.Context, server *mcp.Server) (*mcp.ClientSession, error) {
	serverEnd, clientEnd := mcp.NewInMemoryTransports()
	if _, err := server.Connect(ctx, serverEnd, nil); err != nil {
		return nil, err
	}
	return mcp.NewClient(&mcp.Implementation{Name: "demo", Version: "1"}, nil).Connect(ctx, clientEnd, nil)
}

func textOf(res *mcp.CallToolResult) string {
	var b strings.Builder
	for _, content := range res.Content {
		if text, ok := content.(*mcp.TextContent); ok {
			b.WriteString(text.Text)
		}
	}
	return strings.TrimSpace(b.String())
}
