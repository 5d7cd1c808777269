package mysql

import "github.com/restante-mq/restante/database"

// Surveying returns a dialect that takes every look for slow, and so surveys each queue all the time.
func Surveying() *database.Dialect {
	eager := spec(checkDSN, connect)
	eager.SlowLook = 1
	return database.NewDialect(eager)
}
