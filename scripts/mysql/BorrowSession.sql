-- Here the commit travels apart from the check of the broker lock. The server ends the transaction
-- of a process that is paused between the two, and does so before the lock's default lease is over.
-- It all fails on a server other than the one that the macros were chosen for.
SET @restante_mode = @@sql_mode, @restante_limit = @@sql_select_limit, @restante_unique = @@unique_checks, @restante_null = @@sql_auto_is_null,
  @restante_big = @@sql_big_selects, @restante_sort = @@max_sort_length, @restante_safe = @@sql_safe_updates,
  @restante_isolation = @@{isolation}, @restante_autocommit = @@autocommit, @restante_completion = @@completion_type,
  @restante_lock_wait = @@innodb_lock_wait_timeout, @restante_wait = @@wait_timeout,
  {if_wsrep @restante_sync = @@wsrep_sync_wait, wsrep_sync_wait = @@wsrep_sync_wait | 1,}
  SESSION {isolation} = 'READ-COMMITTED', autocommit = 1, completion_type = 'NO_CHAIN', innodb_lock_wait_timeout = 1, wait_timeout = 5,
  sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615,
  unique_checks = 1, sql_auto_is_null = 0, sql_big_selects = 1, max_sort_length = 1024,
  sql_safe_updates = IF(CRC32(CONCAT(VERSION(), @@max_allowed_packet {if_wsrep , IF(@@wsrep_on, 'ON', 'OFF')})) = {fingerprint},
    'OFF', 'the server has changed');
