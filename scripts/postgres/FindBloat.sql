-- These are the server's own estimates. Both are 0 where it has none.
SELECT CAST(t AS bigint) AS id FROM CAST(to_regclass('{schema}.restante_messages') AS oid) AS t
WHERE 5 * pg_stat_get_dead_tuples(t) >= pg_stat_get_live_tuples(t);
