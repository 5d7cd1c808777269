INSERT INTO restante_queues (partition_id, name) SELECT :partition, unnest(CAST(:names AS bytea[]));
