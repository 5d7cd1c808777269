DECLARE @locked {locked_records}
UPDATE restante_records SET size = size
OUTPUT {locked_record} INTO @locked
FROM restante_records {by_index_to_lock restante_records_id}
WHERE partition_id = :partition AND collection = :collection AND id {in :ids}
SELECT {record_columns} FROM @locked;
