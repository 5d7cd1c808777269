SELECT Identifier, COALESCE(LENGTH(Data), 0) + COALESCE(LENGTH(Tags), 0) + COALESCE(LENGTH(Identity), 0)
FROM Messaging_Message WHERE Namespace = CONVERT(:namespace USING utf8mb4) COLLATE utf8mb4_bin ORDER BY `Timestamp`, Identifier;
