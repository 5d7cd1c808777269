SELECT s.queue_id, s.pattern, s.selector
FROM restante_queues q {by_index_waiting restante_queues_removed}
JOIN restante_subscriptions s ON s.queue_id = q.id
WHERE q.partition_id = :partition AND q.removed = 0;
