-- Without READ_COMMITTED_SNAPSHOT a delivery that a caller's transaction is cancelling
-- cannot be read. Skipping it would strand it after a rollback, so its key gives -1.
DECLARE @first TABLE (order_key bigint PRIMARY KEY, id bigint)
INSERT INTO @first (order_key, id) SELECT order_key, 0 FROM (VALUES [[(:from.order_key)]]) AS k (order_key) WHERE order_key IS NOT NULL
DECLARE @id bigint, @key bigint = (SELECT MIN(order_key) FROM @first)
WHILE @key IS NOT NULL
BEGIN
  BEGIN TRY
    SET @id = (SELECT TOP (1) id FROM restante_deliveries WITH (FORCESEEK, INDEX (restante_deliveries_lane), NOWAIT)
      WHERE partition_id = :partition AND queue_id = :queue AND lane = 5
        AND place BETWEEN @key * 16 AND @key * 16 + 9 AND (expires = 0 OR expires > {now})
      ORDER BY place, id)
  END TRY
  BEGIN CATCH
    IF ERROR_NUMBER() <> 1222 THROW; SET @id = -1
  END CATCH
  UPDATE @first SET id = COALESCE(@id, 0) WHERE order_key = @key
  SET @key = (SELECT MIN(order_key) FROM @first WHERE order_key > @key)
END
SELECT order_key, id FROM @first;
