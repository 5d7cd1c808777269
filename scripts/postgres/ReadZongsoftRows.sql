-- As JSON a time is in ISO 8601, whatever the session's DateStyle.
SELECT "Identifier" AS id, "Topic" AS topic, "Identity" AS producer, "Tags" AS tags,
  btrim(CAST(to_json("Timestamp" AT TIME ZONE 'UTC') AS text), '"') AS sent,
  btrim(CAST(to_json("Expiration" AT TIME ZONE 'UTC') AS text), '"') AS expires, "Data" AS envelope
FROM "Messaging_Message" WHERE "Namespace" = :namespace AND "Identifier" IN ([[:ids]]);
