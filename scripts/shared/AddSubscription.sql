INSERT INTO restante_subscriptions (queue_id, pattern, selector) VALUES (:queue, :pattern, :selector);
