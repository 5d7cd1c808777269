SELECT {now} AS now, v.surveyed, COALESCE(s.lane, -1) AS lane, COALESCE(s.band, 0) AS band,
  COALESCE(s.first_place, 0) AS first_place, COALESCE(s.last_place, 0) AS last_place, COALESCE(s.total, 0) AS total
FROM restante_queues q {by_key}
JOIN restante_surveys v ON v.queue_id = q.id
LEFT JOIN restante_spans s {by_key} ON s.queue_id = q.id
WHERE q.id = :queue AND q.partition_id = :partition AND q.surveyed = 1;
