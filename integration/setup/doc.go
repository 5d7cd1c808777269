// Package setup tests, on real servers, how a store is set up on a SQL database:
// migrations, DSNs and TLS, a caller's own pool, packet limits and notifications.
package setup
