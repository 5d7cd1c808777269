-- While the new tables are the first few by name, a dump is being loaded, unless they have only been rebuilt.
-- The last table exists for a moment before it is locked for its rows.
-- The tables that a dump of the first release lacks are left out.
SELECT COUNT(*) AS present, 9 - COUNT(*) AS missing, 0 AS unindexed,
  GREATEST(UNIX_TIMESTAMP(), COALESCE(MAX(made), 0)) AS generation, COALESCE(SUM(made), 0) AS newest,
  CASE WHEN MAX(CASE WHEN made > :generation THEN name END) < MIN(CASE WHEN made <= :generation THEN name END) THEN 10
    WHEN MAX(made) + 2 > UNIX_TIMESTAMP() THEN 2 ELSE 0 END AS quiet,
  CAST(CRC32(CONCAT(HEX(@@hostname), '/', @@port, '/', @@server_id)) AS SIGNED) AS server
FROM (
  SELECT table_name AS name, CAST(UNIX_TIMESTAMP(create_time) AS SIGNED) AS made FROM information_schema.tables
  WHERE table_schema = :schema AND table_name IN ({tables}) AND table_name NOT IN ({later_tables})
) t;
