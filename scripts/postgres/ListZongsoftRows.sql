SELECT "Identifier", CAST(COALESCE(octet_length("Data"), 0) AS bigint) + COALESCE(octet_length("Tags"), 0) + COALESCE(octet_length("Identity"), 0)
FROM "Messaging_Message" WHERE "Namespace" = :namespace ORDER BY "Timestamp", "Identifier";
