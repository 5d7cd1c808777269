-- Each row is looked up alone. Given a list and stale statistics, the planner scans the namespace for every batch.
-- As JSON a time is in ISO 8601, whatever the session's DateStyle.
SELECT "Identifier" AS id, "Topic" AS topic, "Identity" AS producer, "Tags" AS tags,
  btrim(CAST(to_json("Timestamp" AT TIME ZONE 'UTC') AS text), '"') AS sent,
  btrim(CAST(to_json("Expiration" AT TIME ZONE 'UTC') AS text), '"') AS expires, "Data" AS envelope
FROM (VALUES [[(CAST(:ids AS text))]]) AS wanted (name),
  LATERAL (SELECT * FROM "Messaging_Message" WHERE "Namespace" = :namespace AND "Identifier" = wanted.name OFFSET 0) AS found;
