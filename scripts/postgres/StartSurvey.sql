UPDATE restante_queues SET surveyed = 1 WHERE id = :queue AND partition_id + 0 = :partition;
DELETE FROM restante_surveys WHERE queue_id = :queue;
INSERT INTO restante_surveys (queue_id, number, started, surveyed, review, writer, unseen_from, unseen)
VALUES (:queue, 1, {now}, 0, 0, txid_current(), 0, CAST(ARRAY[] AS bigint[]));
