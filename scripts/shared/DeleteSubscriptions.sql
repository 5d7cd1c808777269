DELETE FROM restante_subscriptions WHERE queue_id = :queue;
