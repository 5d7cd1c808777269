UPDATE restante_partitions SET lock_owner = :owner, lock_until = :until, lock_stamp = :stamp
WHERE id = :partition AND lock_stamp = :seen;
