SELECT id, name, expired, {policy_columns}
FROM restante_queues
WHERE partition_id = :partition AND name {in :names};
