UPDATE restante_queues
SET max_attempts = :max_attempts, backoff = :backoff, max_backoff = :max_backoff,
  bury_expired = :bury_expired, strict_order = :strict_order
WHERE id = :queue;
