-- The nine tables have 13 unique indexes, which a restore makes once it has loaded the rows.
-- A dump of the first release lacks the later tables, so their indexes count only if they are there.
SELECT COUNT(*) FILTER (WHERE c.relname NOT IN ({later_tables})) AS present, 9 - COUNT(*) FILTER (WHERE c.relname NOT IN ({later_tables})) AS missing,
  13 + COUNT(*) FILTER (WHERE c.relname IN ({later_tables}))
    - CAST(COALESCE(SUM((SELECT COUNT(*) FROM pg_catalog.pg_index i WHERE i.indrelid = c.oid AND i.indisunique AND i.indisvalid)), 0) AS bigint) AS unindexed,
  COALESCE(CAST(pg_relation_filenode(to_regclass('{schema}.restante_deliveries')) AS bigint), 0)
    {citus + CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint)} AS generation,
  0 AS newest, 0 AS quiet, CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint) AS server
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
WHERE n.nspname = CAST(:schema AS text) AND c.relname IN ({tables});
