// Package outbox tests the outbox with the transactions of sqlx, GORM, bun and sqlc.
package outbox
