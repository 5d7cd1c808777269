-- It expires now, so that the sweep comes to it after all that has expired before.
INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
VALUES (:partition, :queue, 0, 7, 0, 0, {now}, 0, 0, :order_key);
