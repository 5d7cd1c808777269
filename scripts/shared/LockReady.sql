{over_spans SELECT {delivery_columns} FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 0 {in_spans}
ORDER BY place {limit :limit} {for_update SKIP LOCKED}} {postgres LIMIT :limit};
