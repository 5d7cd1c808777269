WITH stored AS (
  INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
  VALUES (:partition, :id, :digest, 1, :envelope, :body)
  RETURNING seq
)
INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared)
SELECT :partition, :queue, seq, {number :lane}, :offset + CASE WHEN {number :lane} = 0 THEN seq ELSE {clock} END,
  :priority, CASE WHEN {number :ttl} = 0 THEN 0 ELSE {clock} + :ttl END, :size, 0
FROM stored;
