SELECT id FROM restante_deliveries {by_index restante_deliveries_expiry}
WHERE partition_id = :partition AND expires > 0 AND expires <= {now}
ORDER BY expires {limit 1};
