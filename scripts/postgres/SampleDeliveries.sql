SELECT d.*
FROM unnest(CAST(:windows.first AS bigint[]), CAST(:windows.beyond AS bigint[])) AS w (first_key, beyond),
  LATERAL (SELECT id, queue_id, seq, lane, place, token, expires, size FROM restante_deliveries
    WHERE id >= w.first_key AND id < w.beyond ORDER BY id LIMIT :limit) d;
