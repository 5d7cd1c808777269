-- EXEC gives it the batch of its own that it needs.
IF SCHEMA_ID(PARSENAME('{schema}', 1)) IS NULL EXEC ('CREATE SCHEMA {schema}');
