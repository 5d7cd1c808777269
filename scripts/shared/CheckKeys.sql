SELECT {fail_unless_zero 1 - COUNT(*)} AS wrong FROM restante_partitions {by_key_dirty}
WHERE id = :partition AND broker = :broker AND identifier = :identifier
  AND (:queue = 0 OR EXISTS (
    SELECT 1 FROM restante_queues q {by_key_dirty} WHERE q.id = :queue AND q.partition_id = :partition AND q.name = :name AND q.removed + 0 = 0
      {surveys AND q.surveyed + 0 = :surveyed}));
