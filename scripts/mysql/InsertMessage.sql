INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
VALUES (:partition, :id, :digest, 1, :envelope, :body);

INSERT INTO restante_spans (queue_id, writer, lane, band, first_place, last_place, total)
VALUES [[(:surveyed, CONNECTION_ID(), 0, :offset >> 56, :offset + LAST_INSERT_ID(), :offset + LAST_INSERT_ID(), 1)]]
{widen_span};

INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
VALUES (:partition, :queue, LAST_INSERT_ID(), 0, :offset + LAST_INSERT_ID(), :priority, 0, :size, 0, :order_key);
