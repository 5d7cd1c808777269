SELECT {record_columns} FROM restante_records {by_index_to_lock restante_records_id}
WHERE partition_id = :partition AND collection = :collection AND id {in :ids} {lock};
