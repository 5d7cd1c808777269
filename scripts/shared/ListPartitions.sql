SELECT p.broker, p.identifier, p.lock_owner,
  CASE WHEN p.lock_until > {now} THEN 1 ELSE 0 END AS locked,
  CASE WHEN (SELECT 1 FROM restante_messages m {by_index restante_messages_id} WHERE m.partition_id = p.id ORDER BY m.id {limit 1}) = 1
      OR (SELECT 1 FROM restante_records r {by_index restante_records_id} WHERE r.partition_id = p.id ORDER BY r.collection {limit 1}) = 1
    THEN 1 ELSE 0 END AS occupied
FROM restante_partitions p;
