-- A restore drops or empties every table before it loads any, and either gives a table another file.
-- A Citus coordinator may go back in time while the worker does not, so there each start is a new generation too.
-- A write shares the lock that HoldWrites takes.
SELECT {fail_unless_zero t.replaced * CAST(:fatal AS bigint)} + t.replaced AS wrong,
  CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint) AS server
FROM (SELECT CAST(COALESCE(CAST(pg_relation_filenode(to_regclass('{schema}.restante_deliveries')) AS bigint), 0)
    {citus + CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint)} <> CAST(:generation AS bigint) AS integer) AS replaced) t
{postgres WHERE CAST(:fatal AS bigint) = 0 OR CAST(pg_advisory_xact_lock_shared(1919251316, hashtext('{schema}')) AS text) IS NOT NULL};
