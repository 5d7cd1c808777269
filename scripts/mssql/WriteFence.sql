DECLARE @result int, @fence nvarchar(255) = {fence_name}
IF EXISTS (SELECT 1 FROM restante_partitions WHERE id = :partition AND lock_stamp = :stamp)
BEGIN
  {lock_fence Exclusive}
  IF @result < 0 {throw_busy a write under the fence is still open}
  ELSE UPDATE restante_fences SET token = :token WHERE partition_id = :partition
END;
