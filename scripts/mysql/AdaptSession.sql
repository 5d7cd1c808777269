-- These settings change what a statement means or finds. PrepareSession and BorrowSession set them too.
SET @restante_mode = @@sql_mode, @restante_limit = @@sql_select_limit, @restante_unique = @@unique_checks, @restante_null = @@sql_auto_is_null,
  @restante_big = @@sql_big_selects, @restante_sort = @@max_sort_length, @restante_safe = @@sql_safe_updates,
  sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', sql_select_limit = 18446744073709551615,
  unique_checks = 1, sql_auto_is_null = 0, sql_big_selects = 1, max_sort_length = 1024, sql_safe_updates = 0;
