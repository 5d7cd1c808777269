{over_spans SELECT place AS id FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane {in_spans}
ORDER BY place {limit :limit}} {postgres LIMIT :limit};
