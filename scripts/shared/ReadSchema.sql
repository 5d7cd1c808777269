SELECT version, oldest_code FROM restante_schema ORDER BY version;
