-- A dump is loaded in the order of the tables' names, and this one comes first. A generation is a time.
-- Naming the table keeps it from being dropped until the transaction ends.
-- A write shares the lock that HoldWrites takes. Before MySQL 8.0.22 a user who may only read could not run that clause.
SELECT {fail_unless_zero COUNT(*) * :fatal} + COUNT(*)
    + 0 * (SELECT COUNT(*) FROM restante_schema WHERE :fatal = 1 AND version = 2 /*M! LOCK IN SHARE MODE */ /*!80022 FOR SHARE */) AS wrong,
  CAST(CRC32(CONCAT(HEX(@@hostname), '/', @@port, '/', @@server_id)) AS SIGNED) AS server
FROM information_schema.tables
WHERE table_schema = :schema AND table_name = 'restante_deliveries' AND UNIX_TIMESTAMP(create_time) > :generation
  AND NOT EXISTS (SELECT 1 FROM restante_deliveries WHERE FALSE);
