-- A million may share a place. MySQL seeks by the key too if it is told that the place is the same.
SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane
  AND place >= :place AND (place > :place OR {mysql place = :place AND} id > :key)
ORDER BY place, id {limit :limit};
