UPDATE restante_deliveries {by_index_to_write restante_deliveries_lane}
SET partition_id = :target, queue_id = :target_queue
{seeking restante_deliveries} WHERE partition_id = :source AND queue_id = :source_queue;
