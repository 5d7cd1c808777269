SELECT id FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND lane < 6
ORDER BY queue_id, lane, place LIMIT 1 OFFSET :count;
