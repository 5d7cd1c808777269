SELECT 1 AS has_schema, COUNT(*) AS has_table FROM sqlite_schema WHERE name = 'restante_schema';
