SELECT Identifier, CAST(COALESCE(DATALENGTH(Data), 0) AS bigint) + COALESCE(DATALENGTH(Tags), 0) + COALESCE(DATALENGTH([Identity]), 0)
FROM Messaging_Message WHERE Namespace = :namespace ORDER BY [Timestamp], Identifier;
