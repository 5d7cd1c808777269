-- The + 0 keeps the planner from the primary key.
SELECT {delivery_columns} FROM restante_deliveries
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane
  AND (place, id + 0) > (:place, :key) AND id + 0 < :below AND died <= :died_by
ORDER BY place, id + 0 {limit :limit};
