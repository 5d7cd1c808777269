SELECT s.id, t.expires AS target_expires
FROM restante_remembered s
JOIN restante_remembered t ON t.partition_id = :target AND t.id = s.id
WHERE s.partition_id = :source;
