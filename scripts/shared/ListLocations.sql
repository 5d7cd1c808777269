SELECT {delivery_columns}, reason,
  COALESCE((SELECT q.name FROM restante_queues q {by_key_dirty} WHERE q.id = d.queue_id), {empty_bytes}) AS queue_name
FROM restante_deliveries d {mysql FORCE INDEX (restante_deliveries_seq)} {mssql WITH (FORCESEEK, INDEX (restante_deliveries_seq), READUNCOMMITTED)}
WHERE seq {in :seqs} AND partition_id + 0 = :partition;
