VACUUM (SKIP_LOCKED, TRUNCATE false, INDEX_CLEANUP true) restante_messages;
