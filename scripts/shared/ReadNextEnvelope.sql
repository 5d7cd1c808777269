SELECT seq, envelope FROM restante_messages {by_key}
WHERE seq = (SELECT CASE WHEN expires = 0 OR expires > {now} THEN seq END FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id = :queue AND lane = 0
  ORDER BY place {limit 1});
