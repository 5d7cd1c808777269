SELECT s.queue_id, s.pattern
FROM restante_queues q
JOIN restante_subscriptions s ON s.queue_id = q.id
WHERE q.partition_id = :partition;
