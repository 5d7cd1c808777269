-- A locking scan has no snapshot: it may skip the start of a batch that then commits, and take its end.
-- So the scan locks nothing, and the subquery locks each row that it finds, unless that has changed.
-- RAND keeps MariaDB from caching the subquery's results, which costs more than the subquery.
SELECT {delivery_columns} FROM restante_deliveries seen {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 0 {in_spans}
  AND (SELECT 1 FROM restante_deliveries d {by_key}
    WHERE d.id = seen.id /*M! AND RAND() < 2 */
      AND (d.queue_id, d.lane, d.attempts, d.token, d.expires, d.shared, d.note)
        = (seen.queue_id, 0, seen.attempts, seen.token, seen.expires, seen.shared, seen.note)
    FOR UPDATE SKIP LOCKED) = 1
ORDER BY place {limit :limit};
