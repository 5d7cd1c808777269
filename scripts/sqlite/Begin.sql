-- A transaction that began by reading would not wait for the write lock.
BEGIN IMMEDIATE;
