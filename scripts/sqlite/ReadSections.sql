SELECT d.id, d.queue_id, d.seq, d.lane, d.place, d.token, d.expires, d.size
FROM (VALUES [[(:sections.queue, :sections.lane, :sections.first, :sections.beyond)]]) s
CROSS JOIN restante_deliveries d ON d.id IN (SELECT id FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id = s.column1 AND lane = s.column2 AND place >= s.column3 AND place < s.column4
  ORDER BY place LIMIT :limit);
