SELECT h.order_key, COALESCE((SELECT d.id FROM restante_deliveries d {by_index restante_deliveries_lane}
  WHERE d.partition_id = :partition AND d.queue_id = :queue AND d.lane = 5
    AND d.place BETWEEN h.order_key * 16 AND h.order_key * 16 + 9 AND (d.expires = 0 OR d.expires > {now})
  ORDER BY d.place, d.id {limit 1}), 0) AS id
FROM restante_holders h
WHERE h.queue_id = :queue AND h.order_key {in :from.order_key};
