-- Starts every script. A key is the prefix, a kind, and for some kinds ':' and one name. The name comes last and
-- Redis takes the first braces as the hash tag, so no name can reach another key or slot.
--
--   format               string  the version of this layout
--   counters             hash    the last serial given to a run, mail or offer, and how many runs are ready
--   runs                 hash    run -> row
--   journal:RUN          list    chunks
--   mail:RUN             list    id, data, id, data...
--   ready:LANE           queue   runs
--   parked               zset    runs by wake time
--   workflows            set     workflows that have runs
--   index:STATUS:NAME    zset    a workflow's runs by serial
--   ended:STATUS:NAME    zset    those that are not children, by end time
--   family:RUN           set     descendants
--   live:RUN             set     descendants that are running
--   workers              set     workers
--   worker:WORKER        hash    info, beats, beat_at, idle, and the last batch's number and decisions
--   owned:WORKER         set     its runs
--   mailed:WORKER        set     its runs that have mail
--   taken:WORKER         set     its offers
--   revoked:WORKER       set     its offers that were withdrawn
--   permits:WORKER       set     its permits, as holder NUL key
--   offers               hash    offer -> run, lane, priority, serial, taker
--   offer-data           hash    offer -> data
--   offered:LANE         queue   offers with no taker
--   held:KEY             hash    holder -> worker, linger
--   linger:KEY           zset    freed holders by expiry
--   lingering            zset    keys by their last expiry
--   catalog:SPACE        hash    key -> value
--
-- No key has a time to live, so the volatile-* eviction policies never touch them.

local call, prefix = redis.call, KEYS[1]
local pack = cmsgpack.pack
-- cmsgpack has no binary type, so bytes travel as further arguments and the request holds their positions.
local request = cmsgpack.unpack(ARGV[1])

-- A row is an array with false for none. wire.py knows the same order.
local ID, WORKFLOW, FINGERPRINT, STATUS, PRIORITY, CREATED_AT, ENDED_AT = 1, 2, 3, 4, 5, 6, 7
local FAMILY, OWNER, WAKE_AT, NOTE, LANE, SERIAL = 8, 9, 10, 11, 12, 13
local NOW = 0

local function clock()
  local time = call('TIME')
  return time[1] + time[2] / 1e6
end

local function index_key(status, workflow)
  return prefix .. 'index:' .. status .. ':' .. workflow
end

local function ended_key(status, workflow)
  return prefix .. 'ended:' .. status .. ':' .. workflow
end
