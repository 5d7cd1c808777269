SELECT 'innodb_flush_log_at_trx_commit' AS name, CAST(@@innodb_flush_log_at_trx_commit AS CHAR) AS value
UNION ALL SELECT 'sync_binlog', CAST(IF(@@log_bin, @@sync_binlog, 1) AS CHAR)
UNION ALL SELECT 'binlog_format', CAST(IF(@@log_bin, @@binlog_format, 'none') AS CHAR)
UNION ALL SELECT 'innodb_doublewrite', CAST(@@innodb_doublewrite AS CHAR)
UNION ALL SELECT 'innodb_flush_method', CAST(@@innodb_flush_method AS CHAR)
-- Only MySQL can turn its redo log off, and MariaDB skips this comment.
/*!80021 UNION ALL SELECT 'Innodb_redo_log_enabled', CAST(variable_value AS CHAR)
  FROM performance_schema.global_status WHERE variable_name = 'Innodb_redo_log_enabled' */
LIMIT 100;

SELECT 'table outside InnoDB' AS name, table_name AS value FROM information_schema.tables
WHERE table_schema = COALESCE(NULLIF(:schema, ''), DATABASE()) AND engine <> 'InnoDB' AND table_name IN ({tables});
