-- The start of a commit: whether the batch may be applied, and the whole of a batch that only appends.

local REJECTED, UNCHANGED, REMEMBERED, ROLLED_BACK, STILL_WAKING = 0, 1, 2, 3, 4 -- wire.Outcome

local worker, repeated = request.worker, false
local worker_key, mailed_key, revoked_key, last
if worker then
  worker_key = prefix .. 'worker:' .. worker
  mailed_key, revoked_key = prefix .. 'mailed:' .. worker, prefix .. 'revoked:' .. worker
  last = call('HMGET', worker_key, 'idle', 'number')
  if not last[1] then return REJECTED end
  local number = tonumber(last[2]) or -1
  if number < request.confirmed then return ROLLED_BACK end
  -- A copy that was held up in the network, and that nobody waits for.
  if number > request.number then return REJECTED end
  repeated = number == request.number
end

local function append_all()
  for i, id in ipairs(request.appends) do call('RPUSH', prefix .. 'journal:' .. id, ARGV[i + 1]) end
end

local function remember(decisions)
  call('HSET', worker_key, 'number', request.number, 'idle', request.idle, 'decisions', decisions)
end

-- Each step of a chain is such a batch, and is spared setting up the rest of the script.
if request.only_appends and not repeated and call('EXISTS', mailed_key, revoked_key) == 0 then
  append_all()
  remember('')
  return REMEMBERED
end
