SELECT s.id
FROM restante_messages s
JOIN restante_messages t ON t.partition_id = :target AND t.id = s.id
WHERE s.partition_id = :source
ORDER BY s.id {limit :limit};
