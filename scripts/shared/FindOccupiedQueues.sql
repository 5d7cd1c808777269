SELECT q.id FROM restante_queues q {by_key}
WHERE q.id {in :keys}
  AND ((SELECT 1 FROM restante_deliveries d {mysql FORCE INDEX (restante_deliveries_lane)} {sqlite INDEXED BY restante_deliveries_lane}
      WHERE d.partition_id = :partition AND d.queue_id = q.id AND d.lane < :below ORDER BY d.lane {limit 1}) = 1
    OR (SELECT 1 FROM restante_subscriptions s WHERE s.queue_id = q.id ORDER BY s.pattern {limit 1}) = 1);
