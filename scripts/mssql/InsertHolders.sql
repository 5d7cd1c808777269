INSERT INTO restante_holders (queue_id, order_key, delivery_id, started, has_blocked, blocked_from)
SELECT :queue, order_key, delivery_id, started, has_blocked, blocked_from
FROM (VALUES [[(:holders.order_key, :holders.delivery_id, :holders.started, :holders.has_blocked, :holders.blocked_from)]])
  AS h (order_key, delivery_id, started, has_blocked, blocked_from)
WHERE order_key IS NOT NULL;
