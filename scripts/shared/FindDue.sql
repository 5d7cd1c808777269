-- No lock: on some engines a locking range scan also locks the row beyond the
-- range, which may be the head of the next queue.
{over_spans SELECT id FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 1 AND place <= :now {in_spans}
ORDER BY place, id {postgres + 0} {citus + 0} {limit :limit}} {postgres LIMIT :limit};

{over_spans SELECT id FROM restante_deliveries {by_index restante_deliveries_lane}
WHERE partition_id = :partition AND queue_id = :queue AND lane = 2 AND place <= :now {in_spans}
ORDER BY place, id {postgres + 0} {citus + 0} {limit :limit}} {postgres LIMIT :limit};
