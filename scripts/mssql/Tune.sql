-- This lasts until the pool lends the connection again, which resets the session.
SET LOCK_TIMEOUT 100;
