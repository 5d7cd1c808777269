-- Each connection has rows of its own, so no writer waits for another. It uses their keys again, so few are ever dead.
INSERT INTO restante_spans (queue_id, writer, lane, band, first_place, last_place, total)
VALUES [[(:spans.queue_id, IF(:spans.band < 0, 0, CONNECTION_ID()), :spans.lane, :spans.band, :spans.first_place, :spans.last_place, :spans.total)]]
{widen_span};
