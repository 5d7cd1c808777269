SELECT queue_id, pattern, selector FROM restante_subscriptions WHERE queue_id {in :keys};
