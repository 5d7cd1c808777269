-- A delivery without a queue is kept, since the policy that it has lost may have asked for that.
SELECT d.id, d.expires, COALESCE((SELECT q.dead_letter_expired FROM restante_queues q WHERE q.id = d.queue_id), 1) AS dead_letter_expired
FROM restante_deliveries d {by_index restante_deliveries_expiry}
WHERE d.partition_id = :partition AND d.expires > 0 AND d.expires >= :from AND d.expires <= {now}
  AND NOT (d.lane = 2 AND d.token <> 0 AND d.place > {now})
ORDER BY d.expires {limit :limit};
