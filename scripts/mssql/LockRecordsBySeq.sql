DECLARE @locked {locked_records}
UPDATE restante_records SET size = size
OUTPUT {locked_record} INTO @locked
FROM restante_records {by_key_to_lock} WHERE seq {in :seqs}
SELECT {record_columns} FROM @locked;
