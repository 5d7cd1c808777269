INSERT INTO restante_messages (partition_id, id, digest, refs, envelope, body)
VALUES [[(:partition, :messages.id, :messages.digest, :messages.refs, :messages.envelope, :messages.body)]];

-- InnoDB numbers the rows of one INSERT … VALUES without gaps, in every lock mode.
SET @restante_first = LAST_INSERT_ID(), @restante_step = @@auto_increment_increment, @restante_now = {now};

INSERT INTO restante_deliveries (partition_id, queue_id, seq, lane, place, priority, expires, size, shared)
VALUES [[(:partition, :entries.queue, @restante_first + :entries.ordinal * @restante_step, :entries.lane,
  :entries.offset + IF(lane, @restante_now, seq), :entries.priority,
  IF(:entries.ttl, @restante_now + :entries.ttl, 0), :entries.size, :entries.shared)]];
