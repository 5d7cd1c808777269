INSERT INTO restante_subscriptions (queue_id, pattern) VALUES (:queue, :pattern);
