-- IS TRUE and + 0 leave the planner no join, and no index but the key's.
WITH acked AS (
  DELETE FROM restante_deliveries
  WHERE id {in :acks.key} AND partition_id + 0 = :partition AND shared = 0
    AND ((id, token, order_key) IN (
      SELECT {unnest :acks.key AS bigint[]}, {unnest :acks.token AS bigint[]}, {unnest :acks.order_key AS bigint[]})) IS TRUE
  RETURNING id, partition_id, queue_id, seq, token, shared, order_key
), emptied AS (
  DELETE FROM restante_messages WHERE seq = ANY(ARRAY(SELECT seq FROM acked))
)
SELECT id, partition_id, queue_id, seq, token, shared, order_key FROM acked;
