SELECT started, review, COALESCE((SELECT q.strict_order FROM restante_queues q WHERE q.id = :queue AND q.partition_id + 0 = :partition), 0) AS strict_order
FROM restante_surveys
WHERE queue_id = :queue AND number = (SELECT number FROM restante_surveys WHERE queue_id = :queue ORDER BY number DESC LIMIT 1)
FOR UPDATE SKIP LOCKED;
