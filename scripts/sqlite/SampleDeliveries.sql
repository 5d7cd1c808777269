SELECT d.id, d.queue_id, d.seq, d.lane, d.place, d.token, d.expires, d.size
FROM (VALUES [[(:windows.first, :windows.beyond)]]) w
CROSS JOIN restante_deliveries d ON d.id IN (SELECT id FROM restante_deliveries
  WHERE id >= w.column1 AND id < w.column2 ORDER BY id LIMIT :limit);
