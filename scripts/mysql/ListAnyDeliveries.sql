SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition
  AND (queue_id > :queue OR queue_id = :queue AND (lane > :lane OR lane = :lane AND (place > :place OR place = :place AND id > :key)))
ORDER BY queue_id, lane, place, id LIMIT :limit;
