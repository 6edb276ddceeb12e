-- Permits of shared limits. They linger by the server's clock.

-- Each key that starts to linger clears away a few that have finished, so these never pile up.
local function sweep_lingering(now)
  for _, key in ipairs(call('ZRANGE', prefix .. 'lingering', '-inf', now, 'BYSCORE', 'LIMIT', 0, 4)) do
    call('UNLINK', prefix .. 'linger:' .. key)
    call('ZREM', prefix .. 'lingering', key)
  end
end

local function free_permit(holder, key)
  local packed = call('HGET', prefix .. 'held:' .. key, holder)
  if not packed then return end
  local worker, linger = cmsgpack.unpack(packed)
  write('HDEL', prefix .. 'held:' .. key, holder)
  call('SREM', prefix .. 'permits:' .. worker, holder .. '\0' .. key)
  if linger > 0 then
    local now = clock()
    sweep_lingering(now)
    call('ZREMRANGEBYSCORE', prefix .. 'linger:' .. key, '-inf', now)
    call('ZADD', prefix .. 'linger:' .. key, now + linger, holder)
    call('ZADD', prefix .. 'lingering', 'GT', now + linger, key)
  end
end

-- Returns whether the needs were met and, if not, the seconds until a lingering permit of a full key expires.
-- Each full key is added to the set `full`.
local function ask_permits(worker, holder, needs, now, full)
  local met, soonest = true, nil
  local unexpired = string.format('(%.17g', now)
  for _, need in ipairs(needs) do
    local linger_key = prefix .. 'linger:' .. need.key
    if call('HLEN', prefix .. 'held:' .. need.key) + call('ZCOUNT', linger_key, unexpired, '+inf') >= need.capacity then
      met, full[need.key] = false, true
      local expiry = call('ZRANGE', linger_key, unexpired, '+inf', 'BYSCORE', 'LIMIT', 0, 1, 'WITHSCORES')[2]
      if expiry then soonest = math.min(soonest or math.huge, expiry - now) end
    end
  end
  if not met then return false, soonest end
  for _, need in ipairs(needs) do
    write('HSET', prefix .. 'held:' .. need.key, holder, pack(worker, need.linger))
    call('SADD', prefix .. 'permits:' .. worker, holder .. '\0' .. need.key)
  end
  return true
end
