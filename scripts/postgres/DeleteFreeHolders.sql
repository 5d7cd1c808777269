DELETE FROM restante_holders WHERE ctid = ANY (ARRAY(
  SELECT ctid FROM restante_holders WHERE queue_id = :queue AND order_key > :after AND delivery_id < 0
  ORDER BY order_key LIMIT :limit FOR UPDATE SKIP LOCKED))
RETURNING order_key AS id;
