SELECT id FROM restante_queues {mysql FORCE INDEX (restante_queues_surveyed)} WHERE partition_id = :partition AND surveyed = 1;
