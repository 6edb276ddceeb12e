-- The workers, as wire.worker_rows reads them.

local function list_workers()
  local found, now = {}, clock()
  for i, worker in ipairs(call('SMEMBERS', prefix .. 'workers')) do
    local fields = call('HMGET', prefix .. 'worker:' .. worker, 'info', 'beats', 'beat_at', 'idle')
    local info, beats, beat_at, idle = unpack(fields)
    found[i] = {worker, info, beats, tostring(math.max(0, now - beat_at)), idle}
  end
  return found
end
