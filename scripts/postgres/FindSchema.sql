SELECT
  (SELECT count(*) FROM pg_namespace WHERE nspname = CAST(:schema AS text)) AS has_schema,
  (SELECT count(to_regclass(concat(quote_ident(nullif(CAST(:schema AS text), '')) || '.', 'restante_schema')))) AS has_table;
