-- A second look by ID could find a record that is newer than the locks.
DECLARE @locked TABLE (locked_seq bigint)
UPDATE restante_records SET size = size
OUTPUT inserted.seq INTO @locked
FROM restante_records {by_index_to_lock restante_records_id}
WHERE partition_id = :partition AND collection = :collection AND id {in :ids}
SELECT {record_columns} FROM @locked {then_join} restante_records {by_key_to_lock} ON seq = locked_seq;
