SELECT {record_columns} FROM restante_records {by_index_past_claims restante_records_topic}
WHERE partition_id = :partition AND collection = :collection AND topic = :topic AND seq > :after
ORDER BY seq {limit :limit};
