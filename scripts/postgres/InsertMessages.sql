-- As in InsertMessage, the condition on the deliveries only asks for a durable commit.
WITH stored AS (
  INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
  SELECT :partition, {unnest :messages.id AS bytea[]}, {unnest :messages.digest AS bytea[]},
    {unnest :messages.refs AS bigint[]}, {unnest :messages.envelope AS bytea[]}, {unnest :messages.body AS bytea[]}
  RETURNING seq
), placed AS (
  INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
  SELECT :partition, d.queue, d.seq, d.lane, d.start + CASE WHEN d.lane = 0 THEN d.seq ELSE COALESCE(NULLIF(CAST(:since AS bigint), 0), {now}) END,
    d.priority, CASE WHEN d.ttl = 0 THEN 0 ELSE COALESCE(NULLIF(CAST(:since AS bigint), 0), {now}) + d.ttl END, d.size, d.shared, d.order_key
  FROM (
    SELECT {unnest :deliveries.queue AS bigint[]} AS queue,
      (ARRAY(SELECT seq FROM stored))[{unnest :deliveries.ordinal AS bigint[]} + 1] AS seq,
      {unnest :deliveries.lane AS bigint[]} AS lane, {unnest :deliveries.offset AS bigint[]} AS start,
      {unnest :deliveries.priority AS bigint[]} AS priority, {unnest :deliveries.ttl AS bigint[]} AS ttl,
      {unnest :deliveries.size AS bigint[]} AS size, {unnest :deliveries.shared AS bigint[]} AS shared,
      {unnest :deliveries.order_key AS bigint[]} AS order_key
  ) d
  WHERE (SELECT {durable_commit}) IS NOT NULL
  RETURNING queue_id, lane, place
)
INSERT INTO restante_spans (queue_id, lane, band, first_place, last_place, total)
SELECT queue_id, lane, place >> 56, MIN(place), MAX(place), COUNT(*) FROM placed
WHERE (SELECT current_setting('transaction_isolation') <> 'read committed') OR queue_id = ANY(ARRAY(SELECT {unnest :surveyed AS bigint[]}))
GROUP BY 1, 2, 3;
