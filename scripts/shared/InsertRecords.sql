INSERT INTO restante_records (partition_id, collection, id, topic, expires, size, envelope, body)
VALUES [[(:partition, :records.collection, :records.id, :records.topic, {expiry :records.ttl},
  :records.size, :records.envelope, :records.body)]];
