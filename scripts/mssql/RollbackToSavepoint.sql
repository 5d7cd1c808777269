{name_savepoint}
ROLLBACK TRANSACTION @savepoint;
