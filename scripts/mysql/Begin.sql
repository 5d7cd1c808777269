-- This level locks no gaps. It is set for each transaction, since the pool may be the user's.
SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
START TRANSACTION;
