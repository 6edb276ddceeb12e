-- Leases and pruning. These run on a server that is out of memory too, so that nobody expires and room can be made.

local MOST_CHILDREN = 5000
local actions = {}
local worker = request.worker
local worker_key = worker and prefix .. 'worker:' .. worker

function actions.join()
  -- A server with no persistence may have restarted empty since the store was opened.
  call('SET', prefix .. 'format', request.format, 'NX')
  if call('SADD', prefix .. 'workers', worker) == 1 then
    call('HSET', worker_key, 'beats', 0, 'beat_at', clock(), 'idle', 0)
  end
  call('HSET', worker_key, 'info', ARGV[2])
end

function actions.describe()
  if call('EXISTS', worker_key) == 1 then call('HSET', worker_key, 'info', ARGV[2]) end
end

function actions.beat()
  if call('EXISTS', worker_key) == 1 then
    call('HINCRBY', worker_key, 'beats', 1)
    call('HSET', worker_key, 'beat_at', clock())
  end
  return list_workers()
end

function actions.evict()
  local beats = tonumber(call('HGET', worker_key, 'beats'))
  if not beats or (request.beats and request.beats ~= beats) then return 0 end
  make_all_ready(call('SMEMBERS', prefix .. 'owned:' .. worker))
  for _, key in ipairs(call('SMEMBERS', prefix .. 'taken:' .. worker)) do return_offer(key, offer_of(key)) end
  for _, permit in ipairs(call('SMEMBERS', prefix .. 'permits:' .. worker)) do
    local gap = permit:find('\0', 1, true)
    free_permit(permit:sub(1, gap - 1), permit:sub(gap + 1))
  end
  save()
  call('UNLINK', worker_key, prefix .. 'mailed:' .. worker)
  call('SREM', prefix .. 'workers', worker)
  return 1
end

-- A huge family would hold up the server for seconds, so it goes over several calls, with its root last.
local function delete_family(root)
  local ids = call('SPOP', prefix .. 'family:' .. root, MOST_CHILDREN)
  if #ids < MOST_CHILDREN then ids[#ids + 1] = root end
  load(ids)
  for _, id in ipairs(ids) do
    unindex(rows[id])
    remove('HDEL', runs_key, id)
    call('UNLINK', prefix .. 'journal:' .. id)
  end
  return ids
end

-- One slice of one index, past the `kept` runs at its front whose families were found running.
function actions.prune()
  local key = ended_key(request.status, request.workflow)
  local kept, families, deleted, workflows = request.kept, 0, 0, {}
  local matching = call('ZCOUNT', key, '-inf', string.format('(%.17g', request.ended_before))
  local stop = math.min(matching, kept + request.slice)
  for _, root in ipairs(kept < stop and call('ZRANGE', key, kept, stop - 1) or {}) do
    if families == request.limit or deleted >= request.slice then break end
    if call('EXISTS', prefix .. 'live:' .. root) == 1 then
      kept = kept + 1
    else
      local ids = delete_family(root)
      for _, id in ipairs(ids) do workflows[rows[id][WORKFLOW]] = true end
      deleted = deleted + #ids
      if ids[#ids] == root then families = families + 1 end
    end
  end
  save()
  for workflow in pairs(workflows) do
    local indexes = {}
    for i, status in ipairs(request.statuses) do indexes[i] = index_key(status, workflow) end
    if call('EXISTS', unpack(indexes)) == 0 then call('SREM', prefix .. 'workflows', workflow) end
  end
  return {families, deleted, kept, math.max(0, matching - families - kept)}
end

return actions[request.action]()
