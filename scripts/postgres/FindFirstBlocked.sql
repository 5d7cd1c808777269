-- It reads no holders, for the reason in ReadHolders.
SELECT k.order_key, COALESCE((SELECT d.id FROM restante_deliveries d
  WHERE d.partition_id = :partition AND d.queue_id = :queue AND d.lane = 5
    AND (d.place, d.id + 0) >= (k.place, k.key) AND d.place <= k.order_key * 16 + 9 AND (d.expires = 0 OR d.expires > {now})
  ORDER BY d.place, d.id + 0 LIMIT 1), 0) AS id
FROM unnest(CAST(:from.order_key AS bigint[]), CAST(:from.place AS bigint[]), CAST(:from.key AS bigint[])) AS k (order_key, place, key);
