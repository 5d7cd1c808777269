-- For a user who does not own the tables this is a warning, and autovacuum does the work.
VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP true) restante_deliveries, restante_holders, restante_spans;
