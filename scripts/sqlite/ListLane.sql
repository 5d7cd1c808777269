-- A seek goes as far as the key only if the place is given exactly. The two halves are merged, not sorted.
SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane AND place = :place AND id > :key
UNION ALL
SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane AND place > :place
ORDER BY place, id {limit :limit};
