SELECT {delivery_columns} FROM restante_deliveries
WHERE partition_id = :partition AND (queue_id, lane, place, id + 0) > (:queue, :lane, :place, :key)
ORDER BY queue_id, lane, place, id + 0 LIMIT :limit;
