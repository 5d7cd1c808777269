// Package otel tests adapters/otel with OpenTelemetry's SDK.
package otel
