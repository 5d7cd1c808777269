-- One look-up for each key. Given a list, a planner with stale statistics reads all of the queue's holders.
-- A key has one row at most. Newest first, it comes before the deleted ones that an old snapshot keeps.
SELECT h.order_key, h.delivery_id, h.started, h.has_blocked, h.blocked_from
FROM unnest(CAST(:order_keys AS bigint[])) AS k (order_key)
CROSS JOIN LATERAL (SELECT order_key, delivery_id, started, has_blocked, blocked_from FROM restante_holders
  WHERE queue_id = :queue AND order_key = k.order_key ORDER BY written DESC LIMIT 1) h;
