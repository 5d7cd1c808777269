DECLARE @result int
EXEC @result = sp_getapplock @Resource = 'restante schema', @LockMode = 'Exclusive', @LockOwner = 'Transaction', @LockTimeout = -1
IF @result < 0 {throw_busy the schema lock was not granted};
