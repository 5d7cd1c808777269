SELECT d.id, d.queue_id, d.seq, d.lane, d.place, d.token, d.expires, d.size
FROM (VALUES [[(:sections.queue, :sections.lane, :sections.first, :sections.beyond)]]) AS s (queue_key, lane_number, first_place, beyond)
CROSS APPLY (SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id = s.queue_key AND lane = s.lane_number AND place >= s.first_place AND place < s.beyond
  ORDER BY place {limit :limit}) AS d;
