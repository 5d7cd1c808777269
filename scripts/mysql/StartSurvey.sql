UPDATE restante_queues {by_key} SET surveyed = 1 WHERE id = :queue AND partition_id = :partition;
REPLACE INTO restante_surveys (queue_id, started, surveyed, review) VALUES (:queue, {now}, 0, 0);
