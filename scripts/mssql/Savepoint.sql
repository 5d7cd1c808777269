-- A savepoint is never released. Under one name, a call that failed to make its
-- own would roll back to that of an earlier call.
{name_savepoint}
SAVE TRANSACTION @savepoint;
