-- A deadlock's victim has been rolled back already.
IF @@TRANCOUNT > 0 ROLLBACK TRANSACTION;
