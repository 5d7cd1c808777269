SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED;

-- With wsrep_sync_wait, a Galera node first applies all that the cluster has committed.
-- There the commit travels apart from the check of the broker lock, as in BorrowSession.
SET SESSION innodb_lock_wait_timeout = 1, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615,
  unique_checks = 1, sql_auto_is_null = 0, sql_big_selects = 1, max_sort_length = 1024
  {if_wsrep , wsrep_sync_wait = @@wsrep_sync_wait | 1}
  {if_wsrep /*M! , idle_transaction_timeout = IF(@@wsrep_on AND @@idle_transaction_timeout = 0, 5, @@idle_transaction_timeout) */};
