SELECT order_key, delivery_id, started, has_blocked, blocked_from FROM restante_holders {by_key_waiting}
WHERE queue_id = :queue AND order_key > :after AND delivery_id >= 0
ORDER BY order_key {limit :limit};
