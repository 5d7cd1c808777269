SELECT started, review, COALESCE((SELECT q.strict_order FROM restante_queues q WHERE q.id = :queue AND q.partition_id = :partition), 0) AS strict_order
FROM restante_surveys WHERE queue_id = :queue FOR UPDATE SKIP LOCKED;
