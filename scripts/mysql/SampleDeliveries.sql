-- A subquery seeks to a range only if its bounds are constants, so each window has its own.
-- The comma between two of them comes after the first column. The first and the last give nothing.
SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries WHERE FALSE
UNION ALL (SELECT id, [[queue_id, seq, lane, place, token, expires, size FROM restante_deliveries {by_key}
  WHERE id >= :windows.first AND id < :windows.beyond ORDER BY id LIMIT :limit)
UNION ALL (SELECT id]], queue_id, seq, lane, place, token, expires, size FROM restante_deliveries WHERE FALSE);
