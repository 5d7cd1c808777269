SELECT d.*
FROM unnest(CAST(:sections.queue AS bigint[]), CAST(:sections.lane AS bigint[]), CAST(:sections.first AS bigint[]), CAST(:sections.beyond AS bigint[]))
  AS s (queue_id, lane, first_place, beyond),
  LATERAL (SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries
    WHERE partition_id = :partition AND queue_id = s.queue_id AND lane = s.lane AND place >= s.first_place AND place < s.beyond
    ORDER BY place LIMIT :limit) d;
