SELECT CASE WHEN SCHEMA_ID(:schema) IS NULL THEN 0 ELSE 1 END AS has_schema,
  CASE WHEN OBJECT_ID(CONCAT(QUOTENAME(NULLIF(:schema, '')) + '.', 'restante_schema')) IS NULL THEN 0 ELSE 1 END AS has_table;
