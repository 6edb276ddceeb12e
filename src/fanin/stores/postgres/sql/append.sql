-- A short way for a batch that only appends, as each step of a chain does. It is no function, since calling one would
-- cost a fifth more. If the batch is not simply the worker's next, or its reply would not be empty, nothing is inserted.
-- The update waits for the worker's lock, and then tests the latest receipt again.
WITH receipt AS (
    UPDATE receipts SET
        number = $2, idle = $4, applied = true, refused = NULL, existing = NULL, undelivered = NULL,
        granted = NULL, permit_in = NULL, full_keys = NULL, taken = NULL, claimed = NULL
    WHERE worker = $1 AND number >= $3 AND number < $2 AND lock_worker($1)
        AND NOT EXISTS (SELECT FROM mail WHERE owner = $1)
        AND NOT EXISTS (SELECT FROM offers WHERE taker = $1 AND revoked)
    RETURNING 1
)
INSERT INTO chunks SELECT c.* FROM receipt, unnest($5::chunk[]) c
