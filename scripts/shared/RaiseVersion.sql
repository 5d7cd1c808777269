UPDATE restante_partitions SET subscriptions_version = subscriptions_version + 1 WHERE id = :partition;
