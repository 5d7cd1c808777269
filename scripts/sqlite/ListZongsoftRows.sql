-- The times are text. julianday reads their offsets, but only milliseconds.
SELECT Identifier, COALESCE(octet_length(Data), 0) + COALESCE(octet_length(Tags), 0) + COALESCE(octet_length(Identity), 0)
FROM Messaging_Message WHERE Namespace = :namespace ORDER BY julianday(Timestamp), Timestamp, Identifier;
