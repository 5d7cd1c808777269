SELECT s.queue_id AS id FROM (SELECT DISTINCT queue_id FROM restante_spans) s
WHERE COALESCE((SELECT q.surveyed FROM restante_queues q WHERE q.id = s.queue_id), 0) = 0 LIMIT :limit;
