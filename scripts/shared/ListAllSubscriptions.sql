SELECT queue_id, pattern, selector FROM restante_subscriptions;
