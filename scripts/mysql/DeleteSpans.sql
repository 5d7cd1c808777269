{delete_from restante_spans}
WHERE (FALSE [[OR queue_id = :spans.queue_id AND writer = :spans.writer AND lane = :spans.lane AND band = :spans.band]]) AND LENGTH(total) > 0;
