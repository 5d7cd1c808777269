// Package integration tests the SQL engines across real servers, processes and
// faults. Package testserver says how the servers are found.
//
// With RESTANTE_TEST_LARGE=1 the processes move 100,000 messages, and the
// backlogs hold a million.
package integration
