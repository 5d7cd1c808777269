INSERT INTO restante_deliveries (id, partition_id, queue_id, seq, lane, place, priority, size, shared)
VALUES [[(:stops.key, :partition, :queue, 0, :stops.lane, :stops.place + :stops.from_now * {now}, 0, 0, 0)]];
