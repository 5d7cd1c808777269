UPDATE restante_records SET size = size
OUTPUT {locked_record}
FROM restante_records {by_index_to_lock restante_records_id}
WHERE partition_id = :partition AND collection = :collection AND id {in :ids};
