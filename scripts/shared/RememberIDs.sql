INSERT INTO restante_remembered (partition_id, id, digest, expires)
VALUES [[(:partition, :ids.id, :ids.digest, {or_now :since} + :ids.window)]];
