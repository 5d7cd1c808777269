SELECT id FROM restante_queues {by_key_to_lock} WHERE id = :queue {lock};
