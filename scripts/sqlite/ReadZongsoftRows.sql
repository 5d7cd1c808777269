-- The casts keep the driver from parsing the times.
SELECT Identifier AS id, Topic AS topic, Identity AS producer, Tags AS tags,
  CAST(Timestamp AS TEXT) AS sent, CAST(Expiration AS TEXT) AS expires, Data AS envelope
FROM Messaging_Message WHERE Namespace = :namespace AND Identifier IN ([[:ids]]);
