-- Places that are 32,768 apart get different bands, and so do priorities.
INSERT INTO restante_spans (queue_id, lane, band, first_place, last_place, total)
SELECT * FROM (
  SELECT queue_id, lane,
    16 + CASE WHEN lane IN (1, 2) THEN 0 ELSE (place >> 56) * 64 + ((place >> 15) & 63) END AS band,
    MIN(place), MAX(place), COUNT(*)
  FROM restante_deliveries WHERE id {in :keys} AND lane + 0 IN (0, 1, 2, 7) GROUP BY 1, 2, 3
) moved
WHERE (SELECT q.surveyed FROM restante_queues q WHERE q.id = moved.queue_id) = 1;
