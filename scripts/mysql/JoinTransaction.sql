-- Containers can have one host name and port, and MariaDB has no server UUID. But each UUID()
-- ends in a number that the server chose as it started, and then its network address.
-- No variable shows the isolation level that was set for one transaction.
-- This runs under any settings: LIMIT overrides sql_select_limit, and X'' is never NULL.
SELECT CONCAT(HEX(@@hostname), '/', @@port, '/', HEX(RIGHT(UUID(), 17))) AS location,
  COALESCE(DATABASE(), X'') AS default_schema, 0 AS sees_commits, CAST(LAST_INSERT_ID() AS SIGNED) AS last_key,
  CASE WHEN FIND_IN_SET('ORACLE', @@sql_mode) + FIND_IN_SET('EMPTY_STRING_IS_NULL', @@sql_mode) > 0
      THEN 'a sql_mode without ORACLE and EMPTY_STRING_IS_NULL'
    WHEN @@sql_select_limit < 2147483647 THEN 'sql_select_limit = 18446744073709551615'
    WHEN @@unique_checks = 0 THEN 'unique_checks = 1'
    ELSE X'' END AS lacks
LIMIT 1;
