-- The key is "restante" in ASCII. A lock of the transaction works through PgBouncer too.
SELECT set_config('idle_in_transaction_session_timeout', '0', true), pg_advisory_xact_lock(8243121637343327333);
