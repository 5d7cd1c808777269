SELECT {now} AS now, max_attempts, backoff, max_backoff, dead_letter_expired, strict_order, hold_on_dead, paused,
  CASE WHEN (SELECT place FROM restante_deliveries {by_index restante_deliveries_lane}
      WHERE partition_id = :partition AND queue_id = :queue AND lane = 1 {surveys AND place BETWEEN :delayed_from AND {now}}
      ORDER BY place {limit 1}) <= {now}
    OR (SELECT place FROM restante_deliveries {by_index restante_deliveries_lane}
      WHERE partition_id = :partition AND queue_id = :queue AND lane = 2 {surveys AND place BETWEEN :in_flight_from AND {now}}
      ORDER BY place {limit 1}) <= {now}
    THEN 1 ELSE 0 END AS due,
  COALESCE((SELECT 1 FROM restante_deliveries {by_index restante_deliveries_lane}
    WHERE partition_id = :partition AND queue_id = :queue AND lane = 7 {surveys AND place BETWEEN :owed_from AND :owed_to} ORDER BY place {limit 1}), 0) AS owed,
  CASE WHEN strict_order = 0 OR hold_on_dead = 0 THEN 0
    ELSE COALESCE((SELECT 1 FROM restante_deliveries {by_index restante_deliveries_lane}
      WHERE partition_id = :partition AND queue_id = :queue AND lane = 3 ORDER BY place {limit 1}), 0) END AS has_dead
FROM restante_queues
WHERE id = :queue;
