UPDATE restante_queues WITH (UPDLOCK, ROWLOCK) SET expired = expired WHERE id = :queue;
