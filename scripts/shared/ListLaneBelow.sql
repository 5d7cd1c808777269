-- The + 0 keeps every planner from the primary key.
SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane
  AND place >= :place AND (place > :place OR {mysql place = :place AND} id > :key) AND id + 0 < :below AND died <= :died_by
ORDER BY place, id {limit :limit};
