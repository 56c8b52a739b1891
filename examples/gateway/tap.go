package main

import (
	"context"
	"encoding/json"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// A tap reads the upstream server's messages before the SDK's client does,
// which would let a result overtake its progress, and round the large numbers
// in structured content.
type tap struct {
	mcp.Transport
	mcp.Connection
	progress func(context.Context, *mcp.ProgressNotificationParams)
	waiting  sync.Map // from a request's id to where its structured content goes
}

// structuredKey holds a *json.RawMessage in the context of a call.
type structuredKey struct{}

func (t *tap) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.Transport.Connect(ctx)
	return t, err
}

func (t *tap) Write(ctx context.Context, message jsonrpc.Message) error {
	if req, ok := message.(*jsonrpc.Request); ok && req.IsCall() && ctx.Value(structuredKey{}) != nil {
		t.waiting.Store(req.ID, ctx.Value(structuredKey{}))
		context.AfterFunc(ctx, func() { t.waiting.Delete(req.ID) })
	}
	// A write to a server that has stopped reading would ignore ctx.
	written := make(chan error, 1)
	go func() { written <- t.Connection.Write(ctx, message) }()
	select {
	case err := <-written:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	switch m := message.(type) {
	case *jsonrpc.Request:
		var params mcp.ProgressNotificationParams
		if m.Method == "notifications/progress" && json.Unmarshal(m.Params, &params) == nil {
			t.progress(ctx, &params)
		}
	case *jsonrpc.Response:
		var result map[string]json.RawMessage
		if waiter, ok := t.waiting.LoadAndDelete(m.ID); ok && json.Unmarshal(m.Result, &result) == nil {
			*waiter.(*json.RawMessage) = result["structuredContent"]
		}
	}
	return message, err
}
