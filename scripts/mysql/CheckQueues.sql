SELECT {fail_unless_zero :count - COUNT(*)} AS wrong FROM restante_queues {by_key}
WHERE partition_id = :partition AND removed = 0 AND (id, name, surveyed) IN ([[(:queues.id, :queues.name, :queues.surveyed)]]);
