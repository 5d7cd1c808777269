-- Here the commit travels apart from the check of the broker lock. The server ends the transaction
-- of a process that is paused between the two, and does so before the lock's default lease is over.
-- It all fails on a server other than the one that the macros were chosen for.
SET {save_settings},
  @restante_isolation = @@{isolation}, @restante_autocommit = @@autocommit, @restante_completion = @@completion_type,
  @restante_lock_wait = @@innodb_lock_wait_timeout, @restante_wait = @@wait_timeout,
  {if_wsrep @restante_sync = @@wsrep_sync_wait, wsrep_sync_wait = @@wsrep_sync_wait | 1,}
  SESSION {isolation} = 'READ-COMMITTED', autocommit = 1, completion_type = 'NO_CHAIN', innodb_lock_wait_timeout = 1, wait_timeout = 5,
  {own_settings},
  sql_safe_updates = IF(CRC32(CONCAT(VERSION(), @@max_allowed_packet {if_wsrep , IF(@@wsrep_on, 'ON', 'OFF')})) = {fingerprint},
    'OFF', 'the server has changed');
