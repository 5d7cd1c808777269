SET SESSION {isolation} = @restante_isolation, autocommit = @restante_autocommit, completion_type = @restante_completion,
  sql_mode = @restante_mode, sql_select_limit = @restante_limit, unique_checks = @restante_unique, sql_auto_is_null = @restante_null,
  sql_big_selects = @restante_big, max_sort_length = @restante_sort, sql_safe_updates = @restante_safe,
  innodb_lock_wait_timeout = @restante_lock_wait, wait_timeout = @restante_wait {if_wsrep , wsrep_sync_wait = @restante_sync};
