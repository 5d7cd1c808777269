SELECT
  (SELECT COUNT(*) FROM information_schema.schemata WHERE schema_name = :schema) AS has_schema,
  (SELECT COUNT(*) FROM information_schema.tables
    WHERE table_schema = COALESCE(NULLIF(:schema, ''), DATABASE()) AND table_name = 'restante_schema') AS has_table;
