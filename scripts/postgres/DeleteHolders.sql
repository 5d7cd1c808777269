-- One look-up for each key, as in ReadHolders. A holder is never updated, so its row stays in place.
DELETE FROM restante_holders WHERE ctid = ANY (ARRAY(
  SELECT h.ctid FROM unnest(CAST(:order_keys AS bigint[])) AS k (order_key)
  CROSS JOIN LATERAL (SELECT ctid FROM restante_holders WHERE queue_id = :queue AND order_key = k.order_key ORDER BY written DESC LIMIT 1) h));
