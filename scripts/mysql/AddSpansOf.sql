-- Places that are 32,768 apart get different bands, and so do priorities.
INSERT INTO restante_spans (queue_id, writer, lane, band, first_place, last_place, total)
SELECT in_queue, CONNECTION_ID(), in_lane, in_band, low, high, moved FROM (
  SELECT queue_id AS in_queue, lane AS in_lane,
    16 + CASE WHEN lane IN (1, 2) THEN 0 ELSE (place >> 56) * 64 + ((place >> 15) & 63) END AS in_band,
    MIN(place) AS low, MAX(place) AS high, COUNT(*) AS moved
  FROM restante_deliveries {by_key} WHERE id {in :keys} AND lane IN (0, 1, 2, 7) GROUP BY 1, 2, 3
) m
WHERE (SELECT q.surveyed FROM restante_queues q WHERE q.id = in_queue) = 1
{widen_span};
