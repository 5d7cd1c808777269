UPDATE restante_records SET size = size FROM restante_records {by_key_to_lock} WHERE seq {in :seqs};
SELECT {record_columns} FROM restante_records {by_key_to_lock} WHERE seq {in :seqs};
