SELECT order_key, delivery_id, started, has_blocked, blocked_from FROM restante_holders {by_key_waiting}
WHERE queue_id = :queue AND order_key {in :order_keys};
