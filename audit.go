package toolgate

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate/internal/printable"
)

// auditVersion changes only if a field is removed or changes its meaning.
const auditVersion = 1

// AuditLog returns a function for [Options.OnDecision] that writes one record
// for each decision, at level Info and with the message "toolgate.decision".
// A nil logger is [slog.Default].
//
// The fields are listed in docs/operations.md. They hold no token, and no
// part of the arguments unless [Options.RecordArgs] is set.
func AuditLog(logger *slog.Logger) func(context.Context, Decision) {
	return func(ctx context.Context, d Decision) {
		attrs := append(make([]slog.Attr, 0, 18),
			slog.Int("v", auditVersion),
			slog.String("tool", printable.Short(d.Tool)),
			slog.String("verdict", d.Verdict.String()),
			slog.Float64("duration_ms", float64(d.Duration)/float64(time.Millisecond)))
		add := func(key, value string) {
			if value != "" {
				attrs = append(attrs, slog.String(key, value))
			}
		}
		add("grant", d.Caller.Grant)
		add("tenant", d.Caller.Tenant)
		add("session", d.Caller.Session)
		add("policy", d.Caller.Policy)
		add("fingerprint", d.Fingerprint)
		add("rule", d.Rule)
		add("outcome", string(d.Outcome))
		if d.Denial != nil {
			add("code", string(d.Denial.Code))
			if d.Denial.RetryAfter > 0 {
				attrs = append(attrs, slog.Int64("retry_after_ms", d.Denial.RetryAfter.Milliseconds()))
			}
		}
		if d.Approved {
			attrs = append(attrs, slog.Bool("approved", true))
		}
		if d.StoreErr != nil {
			attrs = append(attrs, slog.Bool("store_failed", true))
		}
		if d.Shadow != nil {
			attrs = append(attrs, slog.Any("shadow", d.Shadow))
		}
		if span := trace.SpanContextFromContext(ctx); span.HasTraceID() {
			add("trace_id", span.TraceID().String())
		}
		add("args", string(d.Args))
		cmp.Or(logger, slog.Default()).LogAttrs(ctx, slog.LevelInfo, "toolgate.decision", attrs...)
	}
}
