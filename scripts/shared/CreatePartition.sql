INSERT INTO restante_partitions (broker, identifier) VALUES (:broker, :identifier);

INSERT INTO restante_fences (partition_id, token)
SELECT id, 0 FROM restante_partitions WHERE broker = :broker AND identifier = :identifier;
