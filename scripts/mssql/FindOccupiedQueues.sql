-- A delivery that an open transaction is sending or settling counts, since that may
-- commit or roll back. A dirty read would miss one that is being settled, and READPAST both.
DECLARE @queues TABLE (id bigint PRIMARY KEY, occupied int)
INSERT INTO @queues (id, occupied)
SELECT q.id, COALESCE((SELECT 1 FROM restante_subscriptions s WHERE s.queue_id = q.id ORDER BY s.pattern {limit 1}), 0)
FROM restante_queues q {by_key_dirty} WHERE q.id {in :keys}
DECLARE @lane int, @queue bigint = (SELECT MIN(id) FROM @queues)
WHILE @queue IS NOT NULL
BEGIN
  BEGIN TRY
    SET @lane = (SELECT TOP (1) lane FROM restante_deliveries WITH (FORCESEEK, INDEX (restante_deliveries_lane), READCOMMITTEDLOCK, NOWAIT)
      WHERE partition_id = :partition AND queue_id = @queue AND lane < :below ORDER BY lane)
  END TRY
  BEGIN CATCH
    IF ERROR_NUMBER() <> 1222 THROW; SET @lane = -1
  END CATCH
  IF @lane IS NOT NULL UPDATE @queues SET occupied = 1 WHERE id = @queue
  SET @queue = (SELECT MIN(id) FROM @queues WHERE id > @queue)
END
SELECT id FROM @queues WHERE occupied = 1;
