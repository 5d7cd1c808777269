-- The insert may be a transaction by itself, so it asks for a durable commit. That condition always holds.
-- It then has the server's default isolation, and above read committed its check may not have seen surveys start.
WITH stored AS (
  INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
  VALUES (:partition, :id, :digest, 1, :envelope, :body)
  RETURNING seq
), placed AS (
  INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
  SELECT :partition, :queue, seq, 0, :offset + seq, :priority, 0, :size, 0, :order_key FROM stored WHERE (SELECT {durable_commit}) IS NOT NULL
  RETURNING place
)
INSERT INTO restante_spans (queue_id, lane, band, first_place, last_place, total)
SELECT :queue, 0, place >> 56, place, place, 1 FROM placed
WHERE cardinality((SELECT CAST(:surveyed AS bigint[]))) > 0 OR current_setting('transaction_isolation') <> 'read committed';
