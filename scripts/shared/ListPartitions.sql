SELECT p.broker, p.identifier, p.lock_owner,
  CASE WHEN p.lock_until > {now} THEN 1 ELSE 0 END AS locked,
  CASE WHEN (SELECT 1 FROM restante_messages m {by_index restante_messages_id} WHERE m.partition_id = p.id ORDER BY m.id {limit 1}) = 1
      OR (SELECT 1 FROM restante_records r {by_index restante_records_id}
        WHERE r.partition_id = p.id AND r.collection < :own ORDER BY r.collection {limit 1}) = 1
      OR (SELECT 1 FROM restante_records r {by_index restante_records_id}
        WHERE r.partition_id = p.id AND r.collection >= :past_own ORDER BY r.collection {limit 1}) = 1
    THEN 1 ELSE 0 END AS occupied,
  CASE WHEN (SELECT r.expires FROM restante_records r {by_index restante_records_id}
      WHERE r.partition_id = p.id AND r.collection = :presence AND r.id = p.identifier) > {now}
    THEN 1 ELSE 0 END AS has_consumer
FROM restante_partitions p;
