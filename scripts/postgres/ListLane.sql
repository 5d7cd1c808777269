-- A million may share a place, so the seek goes by the key too.
SELECT {delivery_columns} FROM restante_deliveries
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane AND (place, id + 0) > (:place, :key)
ORDER BY place, id + 0 {limit :limit};
