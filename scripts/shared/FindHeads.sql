-- MySQL takes q.id for no constant, and would sort a lane unless the order named the whole index.
SELECT q.name, {now} AS now, q.id * q.surveyed AS surveyed,
  COALESCE(CASE WHEN q.surveyed = 0 THEN (SELECT d.place FROM restante_deliveries d {by_index restante_deliveries_lane}
    WHERE d.partition_id = :partition AND d.queue_id = q.id AND d.lane = 0
    ORDER BY {mysql d.partition_id, d.queue_id, d.lane,} d.place {limit 1}) END, -1) AS ready_place,
  COALESCE(CASE WHEN q.surveyed = 0 THEN (SELECT d.place FROM restante_deliveries d {by_index restante_deliveries_lane}
    WHERE d.partition_id = :partition AND d.queue_id = q.id AND d.lane = 1
    ORDER BY {mysql d.partition_id, d.queue_id, d.lane,} d.place {limit 1}) END, -1) AS delayed_place,
  COALESCE(CASE WHEN q.surveyed = 0 THEN (SELECT d.place FROM restante_deliveries d {by_index restante_deliveries_lane}
    WHERE d.partition_id = :partition AND d.queue_id = q.id AND d.lane = 2
    ORDER BY {mysql d.partition_id, d.queue_id, d.lane,} d.place {limit 1}) END, -1) AS in_flight_place,
  COALESCE(CASE WHEN q.surveyed = 0 THEN (SELECT d.place FROM restante_deliveries d {by_index restante_deliveries_lane}
    WHERE d.partition_id = :partition AND d.queue_id = q.id AND d.lane = 7
    ORDER BY {mysql d.partition_id, d.queue_id, d.lane,} d.place {limit 1}) END, -1) AS owed_place
FROM restante_queues q {mssql WITH (READUNCOMMITTED)}
WHERE q.partition_id = :partition AND q.name {in :names} AND q.paused = 0;
