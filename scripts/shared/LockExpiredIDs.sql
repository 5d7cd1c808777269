SELECT id, expires FROM restante_remembered {by_index restante_remembered_expiry}
WHERE partition_id = :partition AND expires >= :from AND expires <= {now}
ORDER BY expires {limit :limit} {for_update SKIP LOCKED};
