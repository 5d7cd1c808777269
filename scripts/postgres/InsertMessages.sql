WITH stored AS (
  INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
  SELECT :partition, unnest(CAST(:messages.id AS bytea[])), unnest(CAST(:messages.digest AS bytea[])),
    unnest(CAST(:messages.refs AS bigint[])), unnest(CAST(:messages.envelope AS bytea[])), unnest(CAST(:messages.body AS bytea[]))
  RETURNING seq
)
INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared)
SELECT :partition, e.queue, e.seq, e.lane, e.start + CASE WHEN e.lane = 0 THEN e.seq ELSE {now} END,
  e.priority, {expiry e.ttl}, e.size, e.shared
FROM (
  SELECT unnest(CAST(:entries.queue AS bigint[])) AS queue,
    (ARRAY(SELECT seq FROM stored))[unnest(CAST(:entries.ordinal AS bigint[])) + 1] AS seq,
    unnest(CAST(:entries.lane AS bigint[])) AS lane, unnest(CAST(:entries.offset AS bigint[])) AS start,
    unnest(CAST(:entries.priority AS bigint[])) AS priority, unnest(CAST(:entries.ttl AS bigint[])) AS ttl,
    unnest(CAST(:entries.size AS bigint[])) AS size, unnest(CAST(:entries.shared AS bigint[])) AS shared
) e;
