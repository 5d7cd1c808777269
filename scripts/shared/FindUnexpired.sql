SELECT id, order_key, place FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane AND place <= :last AND (expires = 0 OR expires > :now)
ORDER BY place, id {postgres + 0} {citus + 0} {limit :limit};
