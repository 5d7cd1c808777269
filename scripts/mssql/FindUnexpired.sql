-- A scan has no snapshot: it may skip the start of a batch that then commits, and take its end.
-- So in the ready lane a second one checks that nothing has come before the last that the first found.
DECLARE @found TABLE (found_id bigint PRIMARY KEY, found_key bigint, found_place bigint)
INSERT INTO @found (found_id, found_key, found_place)
SELECT TOP (:limit) id, order_key, place FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = :lane AND place <= :last AND (expires = 0 OR expires > :now)
ORDER BY place, id
DECLARE @end bigint = (SELECT MAX(found_place) FROM @found WHERE :lane = 0)
IF EXISTS (SELECT 1 FROM restante_deliveries {by_index restante_deliveries_lane}
  WHERE partition_id = :partition AND queue_id = :queue AND lane = 0 AND place <= @end AND (expires = 0 OR expires > :now)
    AND id NOT IN (SELECT found_id FROM @found)) THROW 51205, 'the head of the queue has changed', 1
ELSE SELECT found_id AS id, found_key AS order_key, found_place AS place FROM @found ORDER BY found_place, found_id;

-- These are being cancelled by a caller's transaction: see ListTurns.
SELECT CAST(0 AS bigint) AS id, order_key, place FROM restante_deliveries WITH (FORCESEEK, INDEX (restante_deliveries_lane), READUNCOMMITTED)
WHERE :lane = 0 AND partition_id = :partition AND queue_id = :queue AND lane = 7;
