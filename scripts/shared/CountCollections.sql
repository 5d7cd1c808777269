SELECT collection, COUNT(*) AS visited, COUNT(live_size) AS total, COALESCE(SUM(live_size {mssql * CAST(1 AS bigint)}), 0) AS bytes
FROM (
  SELECT collection, CASE WHEN expires = 0 OR expires > {now} THEN size END AS live_size
  FROM restante_records {by_index restante_records_age}
  WHERE partition_id = :partition AND collection >= :first
  ORDER BY collection {limit :limit}
) r
GROUP BY collection;
