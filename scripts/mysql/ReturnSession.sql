SET SESSION {isolation} = @restante_isolation, autocommit = @restante_autocommit, completion_type = @restante_completion,
  {restore_settings},
  innodb_lock_wait_timeout = @restante_lock_wait, wait_timeout = @restante_wait {if_wsrep , wsrep_sync_wait = @restante_sync};
