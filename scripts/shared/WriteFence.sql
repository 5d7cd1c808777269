UPDATE restante_fences SET token = :token
WHERE partition_id = :partition
  AND EXISTS (SELECT 1 FROM restante_partitions WHERE id = :partition AND lock_stamp = :stamp);
