SELECT seq AS id, expires FROM restante_records {by_index restante_records_expiry}
WHERE partition_id = :partition AND expires > 0 AND expires >= :from AND expires <= {now}
ORDER BY expires {limit :limit} {for_update SKIP LOCKED};
