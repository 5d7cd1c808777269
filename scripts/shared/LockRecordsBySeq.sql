SELECT {record_columns} FROM restante_records {by_key_to_lock} WHERE seq {in :seqs} {lock};
