INSERT {sqlite OR FAIL} INTO restante_holders (queue_id, order_key, delivery_id, started, has_blocked, blocked_from)
VALUES [[(:queue,:holders.order_key,:holders.delivery_id,:holders.started,:holders.has_blocked,:holders.blocked_from)]];
