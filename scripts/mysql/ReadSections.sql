-- It is put together as SampleDeliveries is.
SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries WHERE FALSE
UNION ALL (SELECT id, [[queue_id, seq, lane, place, token, expires, size FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id = :sections.queue AND lane = :sections.lane
    AND place >= :sections.first AND place < :sections.beyond
  ORDER BY place LIMIT :limit)
UNION ALL (SELECT id]], queue_id, seq, lane, place, token, expires, size FROM restante_deliveries WHERE FALSE);
