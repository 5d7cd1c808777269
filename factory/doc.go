// Package factory opens stores by name. A [Registry] knows engines by their
// factory names, such as "Sqlite", and finds each broker's connection in
// [Settings], which come from Go values or from a YAML, JSON or .option file.
// [Open] goes from a file to a store in one call.
//
// The package imports no engine. Register the ones that the program needs, or
// all of them with package builtin, which has the table of engines and URL schemes.
package factory
