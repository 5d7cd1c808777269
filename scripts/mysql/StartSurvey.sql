-- On an older MySQL, writes share no lock (see CheckTables), so there this starts nothing.
UPDATE restante_queues {by_key} SET surveyed = 0 /*M! + 1 */ /*!80022 + 1 */ WHERE id = :queue AND partition_id = :partition;
REPLACE INTO restante_surveys (queue_id, started, surveyed, review) VALUES (:queue, {now}, 0, 0);
