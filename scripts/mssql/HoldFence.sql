-- The hint reads past the snapshot of a caller's transaction.
DECLARE @result int, @fence nvarchar(255) = {fence_name}
{lock_fence Shared}
IF @result < 0 {throw_busy the fence is being raised}
ELSE IF EXISTS (SELECT 1 FROM restante_fences WITH (FORCESEEK, READCOMMITTEDLOCK) WHERE partition_id = :partition AND token <> :token)
  {throw_raced the fence has been raised};
