{over_spans SELECT {delivery_columns} FROM restante_deliveries {by_index_waiting restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 2 {in_spans}
ORDER BY place DESC {limit :limit}} {postgres LIMIT :limit};

{over_spans SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 0 {in_spans}
ORDER BY place {limit 1}} {postgres LIMIT 1};
