// Package interop tests the gate against the official TypeScript clients and
// the MCP conformance suite, which are stricter than the Go SDK's own client.
//
// The tests need Node.js 20 or later, and skip until "npm ci" has been run in
// this folder.
package interop
