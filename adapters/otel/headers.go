package otel

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// extract returns ctx with what a message carries in place of its span, and the message's span context, which may be invalid.
func (t *tracer) extract(ctx context.Context, from headers) (context.Context, trace.SpanContext) {
	ctx = t.propagator.Extract(trace.ContextWithSpanContext(ctx, trace.SpanContext{}), from)
	return ctx, trace.SpanContextFromContext(ctx)
}

// headers are a message's. As in HTTP, neither the case of a name counts nor the space around a value.
type headers map[string]string

func (h headers) Get(name string) string {
	value, _ := h.find(name)
	return strings.TrimSpace(value)
}

func (h headers) Set(name, value string) { h[name] = value }

func (h headers) Keys() []string { return slices.Collect(maps.Keys(h)) }

// find prefers the exact name, and then the first in order, so that every reader chooses alike.
func (h headers) find(name string) (value string, found bool) {
	if value, found = h[name]; found {
		return value, true
	}
	var first string
	for other := range h {
		if strings.EqualFold(other, name) && (!found || other < first) {
			first, found = other, true
		}
	}
	return h[first], found
}

// without returns a copy that lacks the names.
func (h headers) without(names ...string) headers {
	rest := make(headers, len(h)+len(names))
	for name, value := range h {
		if !slices.ContainsFunc(names, func(unwanted string) bool { return strings.EqualFold(name, unwanted) }) {
			rest[name] = value
		}
	}
	return rest
}

// adding returns a copy with a context's fields. The sender's own headers prevail, except for
// what is left of another W3C context: a traceparent that is invalid, or a tracestate without one.
func (h headers) adding(fields propagation.MapCarrier) headers {
	var leftovers []string
	if fields.Get("traceparent") != "" {
		leftovers = propagation.TraceContext{}.Fields()
	}
	all := h.without(leftovers...)
	for name, value := range fields {
		if _, taken := all.find(name); !taken {
			all.Set(name, value)
		}
	}
	return all
}
