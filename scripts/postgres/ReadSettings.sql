SELECT 'backend' AS name, CAST(pg_backend_pid() AS text) AS value
UNION ALL SELECT 'role', current_setting('role')
UNION ALL SELECT 'search_path', current_setting('search_path')
UNION ALL SELECT 'bytea_output', current_setting('bytea_output')
UNION ALL SELECT 'standby', CAST(pg_is_in_recovery() AS text)
UNION ALL SELECT 'read_only', current_setting('transaction_read_only')
UNION ALL SELECT 'started', CAST(CAST(date_part('epoch', pg_postmaster_start_time()) * 1000000 AS bigint) AS text);
