-- A server has only some of these variables, so they are looked up by name. The location is that of JoinTransaction.
-- This runs under the session's own settings, so a LIMIT overrides sql_select_limit.
-- MariaDB alone reads a comment that starts with /*M!, and MySQL alone one that starts with /*!50700.
SELECT LOWER(variable_name) AS name, CAST(variable_value AS CHAR) AS value
FROM /*M! information_schema.session_variables */ /*!50700 performance_schema.session_variables */
WHERE variable_name IN ('MAX_ALLOWED_PACKET', 'TX_ISOLATION', 'WSREP_ON', 'WSREP_REJECT_QUERIES',
  'READ_ONLY', 'INNODB_READ_ONLY', 'INNODB_SNAPSHOT_ISOLATION', 'GROUP_REPLICATION_GROUP_NAME', 'GROUP_REPLICATION_SINGLE_PRIMARY_MODE') LIMIT 100;

SELECT LOWER(variable_name) AS name, CAST(variable_value AS CHAR) AS value
FROM /*M! information_schema.global_status */ /*!50700 performance_schema.global_status */
WHERE variable_name IN ('WSREP_READY', 'WSREP_CLUSTER_STATUS', 'WSREP_CLUSTER_STATE_UUID', 'WSREP_LOCAL_STATE_COMMENT', 'SLAVES_RUNNING') LIMIT 100;

SELECT 'version' AS name, CAST(VERSION() AS CHAR) AS value
UNION ALL SELECT 'location', CAST(CONCAT(HEX(@@hostname), '/', @@port, '/', HEX(RIGHT(UUID(), 17))) AS CHAR)
UNION ALL SELECT 'now', CAST({now} AS CHAR) LIMIT 100;
