UPDATE restante_records SET size = size
OUTPUT {locked_record}
FROM restante_records {by_key_to_lock} WHERE seq {in :seqs};
