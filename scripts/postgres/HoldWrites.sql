SELECT CAST(pg_advisory_xact_lock({write_lock}) AS text); -- +rows
