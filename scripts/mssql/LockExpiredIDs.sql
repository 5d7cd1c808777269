-- The outer condition is checked again after a wait.
UPDATE restante_remembered SET digest = digest
OUTPUT inserted.id, CAST(:from AS bigint) AS expires
FROM restante_remembered WITH (FORCESEEK, UPDLOCK, READCOMMITTEDLOCK, READPAST)
WHERE partition_id = :partition AND expires <= {now} AND id IN (
  SELECT r.id FROM restante_remembered r {by_index restante_remembered_expiry}
  WHERE r.partition_id = :partition AND r.expires >= :from AND r.expires <= {now}
  ORDER BY r.expires {limit :limit});
