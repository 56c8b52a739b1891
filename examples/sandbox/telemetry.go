package main

import (
	"context"
	"errors"
	"net/url"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/sdk/trace"

	"github.com/toolgate/toolgate"
)

// exportTelemetry sets the providers in opts to ones that send to an OTLP/HTTP
// collector. Closing the server sends what they still hold.
func (s *server) exportTelemetry(ctx context.Context, collector string, opts *toolgate.Options) error {
	base, err := url.Parse(collector)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return errors.New("want a URL such as http://localhost:4318")
	}
	spans, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(base.JoinPath("v1/traces").String()))
	if err != nil {
		return err
	}
	metrics, err := otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(base.JoinPath("v1/metrics").String()))
	if err != nil {
		return err
	}
	service := resource.NewSchemaless(attribute.String("service.name", "sandbox"))
	tracers := trace.NewTracerProvider(trace.WithResource(service), trace.WithBatcher(spans))
	meters := metric.NewMeterProvider(metric.WithResource(service), metric.WithReader(metric.NewPeriodicReader(metrics)))
	opts.TracerProvider, opts.MeterProvider = tracers, meters
	s.onClose(func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		return errors.Join(tracers.Shutdown(ctx), meters.Shutdown(ctx))
	})
	return nil
}
