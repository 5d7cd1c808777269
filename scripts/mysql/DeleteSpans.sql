-- A span that has grown since it was taken, or is locked, stays. The limit keeps the two tables' reads apart.
DELETE s FROM (
  SELECT queue_id, writer, lane, band FROM restante_spans {by_key}
  WHERE FALSE [[OR queue_id = :spans.queue_id AND writer = :spans.writer AND lane = :spans.lane AND band = :spans.band
    AND first_place = :spans.first_place AND last_place = :spans.last_place AND total = :spans.total]]
  LIMIT 1000000 FOR UPDATE SKIP LOCKED
) k STRAIGHT_JOIN restante_spans s {by_key} ON s.queue_id = k.queue_id AND s.writer = k.writer AND s.lane = k.lane AND s.band = k.band;
