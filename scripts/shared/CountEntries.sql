SELECT queue_id, COUNT(*) AS total,
  COUNT(CASE WHEN lane = 2 AND token <> 0 AND place > {now} AND {unexpired} THEN 1 END) AS leased,
  COUNT(CASE WHEN lane IN (1, 2) AND token = 0 AND place > {now} AND {unexpired} THEN 1 END) AS waiting,
  COUNT(CASE WHEN lane = 3 THEN 1 END) AS dead,
  COUNT(CASE WHEN NOT {unexpired} THEN 1 END) AS unswept
FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND lane < 5
GROUP BY queue_id;
