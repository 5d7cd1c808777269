INSERT INTO restante_holders (queue_id, order_key, delivery_id, started, has_blocked, blocked_from, written)
VALUES (:queue, {unnest :holders.order_key AS bigint[]}, {unnest :holders.delivery_id AS bigint[]},
  {unnest :holders.started AS smallint[]}, {unnest :holders.has_blocked AS smallint[]}, {unnest :holders.blocked_from AS bigint[]}, :host_clock);
