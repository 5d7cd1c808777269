{delete_by_partition restante_records} WHERE partition_id = :partition;
{delete_by_key restante_remembered} WHERE partition_id = :partition;
DELETE FROM restante_subscriptions WHERE queue_id IN (SELECT id FROM restante_queues WHERE partition_id = :partition);
DELETE FROM restante_queues WHERE partition_id = :partition;
DELETE FROM restante_fences WHERE partition_id = :partition;
DELETE FROM restante_partitions WHERE id = :partition;
