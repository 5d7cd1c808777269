SELECT expires AS id FROM restante_deliveries {by_index restante_deliveries_expiry}
WHERE partition_id = :partition AND expires > 0 AND expires <= :now
ORDER BY expires OFFSET :count ROWS FETCH NEXT 1 ROWS ONLY;
