INSERT INTO restante_remembered (partition_id, id, digest, expires)
VALUES [[(:partition, :ids.id, :ids.digest, {now} + :ids.window)]];
