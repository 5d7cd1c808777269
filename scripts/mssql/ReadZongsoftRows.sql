-- The driver gives the times in RFC 3339.
SELECT Identifier AS id, Topic AS topic, [Identity] AS producer, Tags AS tags, [Timestamp] AS sent, Expiration AS expires, Data AS envelope
FROM Messaging_Message WHERE Namespace = :namespace AND Identifier IN ([[:ids]]);
