-- The outer condition is checked again after a wait.
UPDATE restante_records SET size = size
OUTPUT inserted.seq AS id, CAST(:from AS bigint) AS expires
FROM restante_records WITH (FORCESEEK, UPDLOCK, READCOMMITTEDLOCK, READPAST)
WHERE partition_id = :partition AND expires > 0 AND expires <= {now} AND seq IN (
  SELECT r.seq FROM restante_records r {by_index restante_records_expiry}
  WHERE r.partition_id = :partition AND r.expires > 0 AND r.expires >= :from AND r.expires <= {now}
  ORDER BY r.expires {limit :limit});
