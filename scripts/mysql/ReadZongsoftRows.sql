-- The connection's text is binary, which must be converted for the key to find it.
SELECT Identifier AS id, Topic AS topic, Identity AS producer, Tags AS tags,
  CAST(`Timestamp` AS CHAR) AS sent, CAST(Expiration AS CHAR) AS expires, Data AS envelope
FROM Messaging_Message {by_key} WHERE Namespace = CONVERT(:namespace USING utf8mb4) COLLATE utf8mb4_bin
  AND Identifier IN ([[CONVERT(:ids USING utf8mb4) COLLATE utf8mb4_bin]]);
