UPDATE restante_records
SET topic = :topic, expires = {expiry :ttl}, size = :size, envelope = :envelope, body = :body
WHERE seq = :seq;
