SELECT h.delivery_id AS id FROM restante_holders h {by_key_waiting}
WHERE h.queue_id = :queue AND h.has_blocked = 1 AND (SELECT 1 FROM restante_deliveries d {by_key_dirty}
  WHERE d.id = h.delivery_id AND d.expires > 0 AND d.expires <= :now AND (d.lane = 0 OR d.lane = 2 AND d.place <= :now)) = 1
ORDER BY h.order_key {limit :limit};
