// Package gocloud tests adapters/gocloud on real databases, with gocloud.dev's own conformance suite.
package gocloud
