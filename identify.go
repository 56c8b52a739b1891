package toolgate

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"weak"

	"github.com/modelcontextprotocol/go-sdk/auth"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// identify says who sent an MCP request. With an error, the Caller is zero.
func (g *Gate) identify(ctx context.Context, req mcp.Request) (Caller, error) {
	caller, err := g.callIdentify(ctx, req)
	if err == nil && caller.Grant == "" {
		err = errors.New("Options.Identify returned an empty Grant")
	}
	if err != nil {
		if token := bearerToken(req.GetExtra()); token != "" && strings.Contains(err.Error(), token) {
			err = errors.New(strings.ReplaceAll(err.Error(), token, "[token]"))
		}
		return Caller{}, err
	}
	if caller.Session == "" {
		caller.Session = g.sessions.name(req)
	}
	return caller, nil
}

func (g *Gate) callIdentify(ctx context.Context, req mcp.Request) (_ Caller, err error) {
	if g.opts.Identify == nil {
		return g.identifyByToken(ctx, req)
	}
	defer catch(&err)
	return g.opts.Identify(ctx, req)
}

var (
	errUnverified = errors.New("the request has an Authorization header that the MCP SDK did not verify: " +
		"set Options.Identify, or check tokens with auth.RequireBearerToken")
	errNoUserID = errors.New("the verified token has no UserID, and this transport does not show the token: " +
		"set TokenInfo.UserID in the verifier, or set Options.Identify")
)

func (g *Gate) identifyByToken(ctx context.Context, req mcp.Request) (Caller, error) {
	extra := req.GetExtra()
	var info *auth.TokenInfo
	if extra != nil {
		info = extra.TokenInfo // on stateful HTTP, the context has the token that opened the session
	} else {
		info = auth.TokenInfoFromContext(ctx)
	}
	switch token := bearerToken(extra); {
	case info == nil && token != "":
		return Caller{}, errUnverified
	case info == nil:
		// Legacy SSE shows no headers, and a server may take a cookie or an API key for identity.
		if extra != nil || ctx.Value(http.ServerContextKey) != nil {
			g.anonymousWarning.Do(func() {
				g.logger().Warn("toolgate: HTTP callers with no verified token all share one quota, as the grant \"anonymous\"; " +
					"if this server tells its users apart, set Options.Identify or use auth.RequireBearerToken")
			})
		}
		return Caller{Grant: anonymous}, nil
	case info.UserID != "":
		return Caller{Grant: info.UserID, Scopes: info.Scopes}, nil
	case token == "":
		return Caller{}, errNoUserID
	default:
		return Caller{Grant: "token:" + disguise(token), Scopes: info.Scopes}, nil
	}
}

// bearerToken returns the last word of the Authorization header, so that a
// client gains nothing by respelling the scheme or the spaces.
func bearerToken(extra *mcp.RequestExtra) (token string) {
	if extra != nil {
		for word := range strings.FieldsSeq(extra.Header.Get("Authorization")) {
			token = word
		}
	}
	return token
}

// disguise returns a stable name for a secret.
func disguise(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:16])
}

// sessionNames gives each connection a name, for as long as it is in memory.
type sessionNames struct {
	names sync.Map // from weak.Pointer[mcp.ServerSession] to string
}

func (s *sessionNames) name(req mcp.Request) string {
	session, _ := req.GetSession().(*mcp.ServerSession)
	switch {
	case session == nil:
		return ""
	case session.ID() != "":
		return disguise(session.ID()) // whoever knows the id can use the session
	case req.GetExtra() != nil:
		return "" // stateless HTTP, where each request has a session of its own
	}
	key := weak.Make(session)
	name, known := s.names.Load(key)
	if !known {
		if name, known = s.names.LoadOrStore(key, rand.Text()); !known {
			runtime.AddCleanup(session, func(key weak.Pointer[mcp.ServerSession]) { s.names.Delete(key) }, key)
		}
	}
	return name.(string)
}
