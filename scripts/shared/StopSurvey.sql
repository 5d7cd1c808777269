UPDATE restante_queues SET surveyed = 0 WHERE id = :queue;
