-- The key, which CheckTables repeats, is "rest" in ASCII and a number for the schema.
SELECT set_config('lock_timeout', CAST(CAST(:wait AS bigint) / 1000 AS text), true); -- +rows
SELECT CAST(pg_advisory_xact_lock(1919251316, hashtext('{schema}')) AS text); -- +rows
