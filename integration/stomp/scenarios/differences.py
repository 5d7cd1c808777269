"""The scenarios in which the brokers differ, and what each gives."""

from collections import namedtuple

Results = namedtuple("Results", "activemq restante")

DIFFERENCES = {
    "features_that_restante_lacks": Results("none refused", "all refused"),
    "likely_mistakes": Results("none refused", "all refused"),
    "a_subscription_id_used_twice": Results("ok", "ERROR"),
    "a_number_that_is_not_one": Results({"closed"}, {"ERROR"}),
    "a_send_after_an_error": Results("ok", "closed"),
    # ActiveMQ pins a group to a consumer, which may hold many of its messages.
    "a_group_with_a_message_unacknowledged": Results(["a1", "a2", "b1"], ["a1", "b1"]),
    "a_message_names_its_group": Results(None, "g"),
    "subscribing_to_anothers_temporary_queue": Results("ok", "ERROR"),
    # An ERROR would end the connection of a client that has done nothing wrong.
    "a_reply_to_a_client_that_has_left": Results("ERROR", "ok"),
    "a_delayed_message_names_its_job": Results(True, False),
    # Restante counts an attempt durably when a message is taken.
    "the_redelivered_header_after_a_kill": Results(None, "true"),
    "a_durable_subscription_redelivers": Results(["b"], ["b*"]),
    "an_ack_after_unsubscribing": Results(("ok", ["a*"]), ("ERROR", ["a*"])),
    "persistence_when_the_header_is_absent_or_unclear": Results([None] * 3, ["true"] * 3),
    # ActiveMQ starts afresh, and drops what the subscription had kept.
    "a_durable_subscription_given_another_topic": Results("ok", "ERROR"),
}
