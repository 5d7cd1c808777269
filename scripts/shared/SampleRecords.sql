SELECT seq, size, CASE WHEN expires = 0 OR expires > {now} THEN 1 ELSE 0 END AS live
FROM restante_records {by_index restante_records_age}
WHERE partition_id = :partition AND collection = :collection AND seq >= :first AND seq < :beyond
ORDER BY seq {limit :limit};
