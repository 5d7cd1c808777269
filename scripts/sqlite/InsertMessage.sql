-- As in InsertMessages, the sequence is the key that the delivery is about to get, unless that is too low.
INSERT INTO restante_messages (seq, partition_id, id, digest, refs, envelope, body)
VALUES (max((SELECT seq FROM sqlite_sequence WHERE name = 'restante_deliveries'), COALESCE((SELECT max(seq) FROM restante_messages), 0)) + 1,
  :partition, :id, :digest, 1, :envelope, :body);

INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
VALUES (:partition, :queue, last_insert_rowid(), 0, :offset + last_insert_rowid(), :priority, 0, :size, 0, :order_key);
