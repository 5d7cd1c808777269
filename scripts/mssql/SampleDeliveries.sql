-- A row of padding compares with no key, and so gives nothing.
SELECT d.id, d.queue_id, d.seq, d.lane, d.place, d.token, d.expires, d.size
FROM (VALUES [[(:windows.first, :windows.beyond)]]) AS w (first_key, beyond)
CROSS APPLY (SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries {by_key}
  WHERE id >= w.first_key AND id < w.beyond ORDER BY id {limit :limit}) AS d;
