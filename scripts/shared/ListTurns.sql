{over_spans SELECT id, order_key, place FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 0 AND place < :before AND order_key <> 0 {in_spans}
ORDER BY place};
