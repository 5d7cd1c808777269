-- The key, which CheckTables repeats, is "rest" in ASCII and a number for the schema.
SELECT CAST(pg_advisory_xact_lock(1919251316, hashtext('{schema}')) AS text); -- +rows
