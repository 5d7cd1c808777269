SELECT c.queue_id, c.total, c.leased, c.not_due, c.dead, c.unswept, c.bytes,
  (SELECT m.envelope FROM restante_messages m {by_key} WHERE m.seq = c.oldest) AS oldest_envelope
FROM (
  SELECT queue_id, COUNT(*) AS total,
    COUNT(CASE WHEN lane = 2 AND token <> 0 AND place > {now} AND (expires = 0 OR expires > {now}) THEN 1 END) AS leased,
    COUNT(CASE WHEN lane IN (1, 2) AND token = 0 AND place > {now} AND (expires = 0 OR expires > {now}) THEN 1 END) AS not_due,
    COUNT(CASE WHEN lane = 3 THEN 1 END) AS dead,
    COUNT(CASE WHEN NOT (expires = 0 OR expires > {now}) THEN 1 END) AS unswept,
    -- On SQL Server the sum of an int column is an int, and would overflow.
    SUM(size {mssql * CAST(1 AS bigint)}) AS bytes,
    MIN(CASE WHEN (lane IN (0, 2, 5) OR lane = 1 AND place <= {now}) AND (expires = 0 OR expires > {now}) THEN seq END) AS oldest
  FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id BETWEEN :first AND :last AND lane < 6
  GROUP BY queue_id
) c;
