-- The messages take the keys that their deliveries are about to get, which keeps those out of the index on seq.
-- Nothing else depends on that. First the deliveries' keys catch up with the sequences, if they are behind.
UPDATE sqlite_sequence SET seq = (SELECT max(seq) FROM restante_messages)
WHERE name = 'restante_deliveries' AND seq < (SELECT max(seq) FROM restante_messages);

-- Before the first delivery the subquery may give NULL, and for that SQLite takes the next key.
INSERT OR FAIL INTO restante_messages (seq, partition_id, id, digest, refs, envelope, body)
SELECT (SELECT seq FROM sqlite_sequence WHERE name = 'restante_deliveries') + 1 + column1, :partition, column2, column3, column4, column5, column6
FROM (VALUES [[(:messages.ordinal, :messages.id, :messages.digest, :messages.refs, :messages.envelope, :messages.body)]]);

-- Their sequences are above all others and have no gap, so the messages are the last count.
INSERT OR FAIL INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared, order_key)
SELECT :partition, column1, origin + column2, column3, column4 + iif(column3 = 0, origin + column2, COALESCE(NULLIF(:since, 0), {now})),
  column5, iif(column6 = 0, 0, COALESCE(NULLIF(:since, 0), {now}) + column6), column7, column8, column9
FROM (SELECT max(seq) - :count + 1 AS origin FROM restante_messages)
CROSS JOIN (VALUES [[(:deliveries.queue, :deliveries.ordinal, :deliveries.lane, :deliveries.offset,
  :deliveries.priority, :deliveries.ttl, :deliveries.size, :deliveries.shared, :deliveries.order_key)]]);
