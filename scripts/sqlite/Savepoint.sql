SAVEPOINT restante;

-- Takes the write lock before anything is read, if the caller has not yet.
UPDATE restante_schema SET version = version WHERE 0;
