-- A subquery seeks to a range only if its bounds are constants, so each key has its own.
-- The column of zeros takes up the commas between them.
SELECT order_key, COALESCE(id, 0) AS id FROM (
  SELECT 0 AS comma, [[:from.order_key AS order_key, (SELECT id FROM restante_deliveries {by_index restante_deliveries_lane}
    WHERE partition_id = :partition AND queue_id = :queue AND lane = 5
      AND (place = :from.place AND id >= :from.key OR place > :from.place AND place <= :from.order_key * 16 + 9)
      AND (expires = 0 OR expires > {now})
    ORDER BY place, id LIMIT 1) AS id UNION ALL SELECT 0]], 0, 0
) b
WHERE order_key <> 0;
