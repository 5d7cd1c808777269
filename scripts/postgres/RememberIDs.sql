INSERT INTO restante_remembered (partition_id, id, digest, expires)
SELECT :partition, unnest(CAST(:ids.id AS bytea[])), unnest(CAST(:ids.digest AS bytea[])),
  {or_now :since} + unnest(CAST(:ids.window AS bigint[]));
