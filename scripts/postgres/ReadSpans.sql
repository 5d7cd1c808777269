-- A survey that was loaded from a dump names another server's transactions. Its xmin gives it away.
-- Each writer is looked up alone. Given a list, the planner may read all of the queue's spans.
SELECT {now} AS now, v.surveyed, COALESCE(s.lane, -1) AS lane, COALESCE(s.band, 0) AS band,
  COALESCE(s.first_place, 0) AS first_place, COALESCE(s.last_place, 0) AS last_place, COALESCE(s.total, 0) AS total
FROM (SELECT *, CAST(CAST(xmin AS text) AS bigint) AS written FROM restante_surveys WHERE queue_id = :queue ORDER BY number DESC LIMIT 1) v
LEFT JOIN LATERAL (
  SELECT lane, band, MIN(first_place) AS first_place, MAX(last_place) AS last_place, SUM(total) AS total
  FROM (
    SELECT * FROM restante_spans WHERE queue_id = :queue AND writer >= v.unseen_from
    UNION ALL
    SELECT w.* FROM unnest(v.unseen) u (writer), LATERAL (SELECT * FROM restante_spans WHERE queue_id = :queue AND writer = u.writer OFFSET 0) w
  ) live GROUP BY lane, band
) s ON true
WHERE v.written = v.writer & 4294967295
  AND (SELECT q.surveyed FROM restante_queues q WHERE q.id = :queue AND q.partition_id + 0 = :partition) = 1;
