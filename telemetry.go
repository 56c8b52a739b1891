package toolgate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/toolgate/toolgate/internal/printable"
)

const modulePath = "github.com/toolgate/toolgate"

// The first keys are OpenTelemetry's conventions. They are spelled out, and held
// to the semconv package by a test, since its versions come and go with otel's.
const (
	keyMethod    = attribute.Key("mcp.method.name")
	keyProtocol  = attribute.Key("mcp.protocol.version")
	keyOperation = attribute.Key("gen_ai.operation.name")
	keyTool      = attribute.Key("gen_ai.tool.name")
	keyErrorType = attribute.Key("error.type")

	keyVerdict     = attribute.Key("toolgate.verdict")
	keyCode        = attribute.Key("toolgate.code")
	keyRule        = attribute.Key("toolgate.rule")
	keyOutcome     = attribute.Key("toolgate.outcome")
	keyFingerprint = attribute.Key("toolgate.policy.fingerprint")
	keyStoreOp     = attribute.Key("toolgate.store.operation")
	keyStoreFailed = attribute.Key("toolgate.store.failed")

	// other labels a tool that the policy does not name, so that labels stay bounded.
	other = "_OTHER"
)

// telemetry holds a gate's instruments.
type telemetry struct {
	// These are OpenTelemetry's stand-ins for global providers that nobody has
	// set. While they are still the global ones, there is nothing to report to.
	unsetTracing trace.TracerProvider
	unsetMetrics metric.MeterProvider

	tracer                                   trace.Tracer
	decisions, shadows, storeErrors, reloads metric.Int64Counter
	deciding, storing                        metric.Float64Histogram
	running                                  metric.Int64UpDownCounter
}

func newTelemetry(tracing trace.TracerProvider, metrics metric.MeterProvider) (*telemetry, error) {
	t := &telemetry{}
	if tracing == nil {
		tracing = otel.GetTracerProvider()
	}
	if metrics == nil {
		metrics = otel.GetMeterProvider()
	}
	const standIns = "go.opentelemetry.io/otel/internal/global"
	if packageOf(reflect.TypeOf(tracing)) == standIns {
		t.unsetTracing = tracing
	}
	if packageOf(reflect.TypeOf(metrics)) == standIns {
		t.unsetMetrics = metrics
	}
	t.tracer = tracing.Tracer(modulePath)

	meter := metrics.Meter(modulePath)
	seconds := metric.WithExplicitBucketBoundaries(1e-6, 1e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1, 2.5)
	var errs [7]error
	t.decisions, errs[0] = meter.Int64Counter("toolgate.decisions", metric.WithUnit("{call}"),
		metric.WithDescription("Calls that the gate decided."))
	t.shadows, errs[1] = meter.Int64Counter("toolgate.shadow.verdicts", metric.WithUnit("{verdict}"),
		metric.WithDescription("What shadow rules and limits would have refused or sent for approval."))
	t.deciding, errs[2] = meter.Float64Histogram("toolgate.decision.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("Time spent deciding, without the handler and the wait for approval."))
	t.running, errs[3] = meter.Int64UpDownCounter("toolgate.calls.running", metric.WithUnit("{call}"),
		metric.WithDescription("Admitted calls that have not ended."))
	t.storing, errs[4] = meter.Float64Histogram("toolgate.store.duration", metric.WithUnit("s"), seconds,
		metric.WithDescription("Time spent in the counter store."))
	t.storeErrors, errs[5] = meter.Int64Counter("toolgate.store.errors", metric.WithUnit("{error}"),
		metric.WithDescription("Operations on the counter store that failed or timed out."))
	t.reloads, errs[6] = meter.Int64Counter("toolgate.policy.reloads", metric.WithUnit("{reload}"),
		metric.WithDescription("Attempts to replace a policy."))
	if err := errors.Join(errs[:]...); err != nil {
		return nil, fmt.Errorf("toolgate: making instruments: %w", err)
	}
	return t, nil
}

func (t *telemetry) tracing() bool {
	return t.unsetTracing == nil || t.unsetTracing != otel.GetTracerProvider()
}

func (t *telemetry) measuring() bool {
	return t.unsetMetrics == nil || t.unsetMetrics != otel.GetMeterProvider()
}

// An observation is what is kept of a call for the telemetry and the hook.
type observation struct {
	span      trace.Span // nil unless tracing
	measuring bool
	started   time.Time
	waited    time.Duration // for approval
	deciding  time.Duration // set once the handler starts
}

// observe starts watching a call, if anyone is listening.
func (g *Gate) observe(ctx context.Context, p *pass) context.Context {
	tracing, measuring := g.telemetry.tracing(), g.telemetry.measuring()
	if !tracing && !measuring && g.opts.OnDecision == nil {
		return ctx
	}
	p.observation = &observation{started: time.Now(), measuring: measuring}
	if tracing {
		ctx, p.observation.span = g.telemetry.startSpan(ctx, p)
	}
	return ctx
}

func (t *telemetry) startSpan(ctx context.Context, p *pass) (context.Context, trace.Span) {
	name := methodCallTool
	attrs := []attribute.KeyValue{keyMethod.String(methodCallTool), keyOperation.String("execute_tool")}
	if p.tool.name != "" {
		name += " " + p.tool.name
		attrs = append(attrs, keyTool.String(p.tool.name))
	}
	var opts []trace.SpanStartOption
	if p.via != nil {
		opts = append(opts, trace.WithSpanKind(trace.SpanKindServer))
		if version := p.via.protocolVersion(); version != "" {
			attrs = append(attrs, keyProtocol.String(version))
		}
		// The conventions make the request's own trace context the parent, and link the transport's.
		if remote := p.via.traceContext(); remote.IsValid() {
			if ambient := trace.SpanContextFromContext(ctx); ambient.IsValid() {
				opts = append(opts, trace.WithLinks(trace.Link{SpanContext: ambient}))
			}
			ctx = trace.ContextWithRemoteSpanContext(ctx, remote)
		}
	}
	return t.tracer.Start(ctx, name, append(opts, trace.WithAttributes(attrs...))...)
}

// observeRun notes that the handler is about to start.
func (g *Gate) observeRun(ctx context.Context, p *pass) {
	if o := p.observation; o != nil && o.measuring {
		o.deciding = time.Since(o.started) - o.waited
		g.telemetry.running.Add(ctx, 1, metric.WithAttributes(toolLabel(p)))
	}
}

func toolLabel(p *pass) attribute.KeyValue { return keyTool.String(cmp.Or(p.tool.name, other)) }

func verdictLabels(p *pass, v Verdict, code Code) []attribute.KeyValue {
	labels := []attribute.KeyValue{toolLabel(p), keyVerdict.String(v.String())}
	if code != "" {
		labels = append(labels, keyCode.String(string(code)))
	}
	return labels
}

func (t *telemetry) finish(ctx context.Context, p *pass, d *Decision) {
	var code Code
	if d.Denial != nil {
		code = d.Denial.Code
	}
	o := p.observation
	if o.span != nil {
		endSpan(o.span, p, d, code)
	}
	if !o.measuring {
		return
	}
	if d.Outcome == "" {
		o.deciding = d.Duration - o.waited
	} else {
		t.running.Add(ctx, -1, metric.WithAttributes(toolLabel(p)))
	}
	t.deciding.Record(ctx, o.deciding.Seconds(), metric.WithAttributes(toolLabel(p)))
	labels := verdictLabels(p, d.Verdict, code)
	if d.StoreErr != nil {
		labels = append(labels, keyStoreFailed.Bool(true))
	}
	t.decisions.Add(ctx, 1, metric.WithAttributes(labels...))
	for _, s := range d.Shadow {
		t.shadows.Add(ctx, 1, metric.WithAttributes(verdictLabels(p, s.Verdict, s.Code)...))
	}
}

func endSpan(span trace.Span, p *pass, d *Decision, code Code) {
	defer span.End()
	if !span.IsRecording() {
		return
	}
	set := func(key attribute.Key, value string) {
		if value != "" {
			span.SetAttributes(key.String(value))
		}
	}
	set(keyVerdict, d.Verdict.String())
	set(keyCode, string(code))
	set(keyRule, d.Rule)
	set(keyOutcome, string(d.Outcome))
	set(keyFingerprint, d.Fingerprint)
	if p.tool.name == "" && d.Outcome == OutcomeOK {
		set(keyTool, printable.Short(p.Tool)) // it ran, so the name is a real one
	}
	if d.StoreErr != nil {
		span.SetAttributes(keyStoreFailed.Bool(true))
	}
	for _, s := range d.Shadow {
		span.AddEvent("toolgate.shadow", trace.WithAttributes(append(verdictLabels(p, s.Verdict, s.Code)[1:], keyRule.String(s.Rule))...))
	}
	failure := string(code)
	if d.Outcome == OutcomeError || d.Outcome == OutcomePanic {
		failure = "tool_error"
	}
	if failure != "" {
		set(keyErrorType, failure)
		span.SetStatus(codes.Error, "") // an error's text may hold arguments
	}
}

func (t *telemetry) timeStore(ctx context.Context, operation string, started time.Time, err *error) {
	label := metric.WithAttributes(keyStoreOp.String(operation))
	t.storing.Record(ctx, time.Since(started).Seconds(), label)
	if *err != nil {
		t.storeErrors.Add(ctx, 1, label)
	}
}

func (t *telemetry) countReload(err error) {
	outcome := OutcomeOK
	if err != nil {
		outcome = OutcomeError
	}
	t.reloads.Add(context.Background(), 1, metric.WithAttributes(keyOutcome.String(string(outcome))))
}
