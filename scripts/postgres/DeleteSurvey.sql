DELETE FROM restante_surveys WHERE queue_id = :queue;
