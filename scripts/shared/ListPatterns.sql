SELECT queue_id, pattern FROM restante_subscriptions WHERE queue_id = :queue;
