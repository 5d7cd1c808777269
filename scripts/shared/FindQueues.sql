SELECT id, name, expired, max_attempts, backoff, max_backoff, dead_letter_expired, strict_order, hold_on_dead, paused, removed, surveyed
FROM restante_queues
WHERE partition_id = :partition AND name {in :names};
