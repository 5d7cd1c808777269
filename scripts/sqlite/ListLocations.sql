-- It looks in two places, as FindDeliveriesOf does.
SELECT {delivery_columns}, reason, COALESCE((SELECT q.name FROM restante_queues q WHERE q.id = d.queue_id), {empty_bytes}) AS queue_name
FROM restante_deliveries d NOT INDEXED WHERE id {in :seqs} AND id = +seq AND partition_id = :partition;

SELECT {delivery_columns}, reason, COALESCE((SELECT q.name FROM restante_queues q WHERE q.id = d.queue_id), {empty_bytes}) AS queue_name
FROM restante_deliveries d {by_index restante_deliveries_seq} WHERE seq {in :seqs} AND id <> seq AND partition_id + 0 = :partition;
